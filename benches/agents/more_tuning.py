"""More tasks to tune on, over sets of five tools."""

from typing import Literal

from .task import Kit, ask, ask_both, do, find


def patient_doctor(patient: str) -> str:
    """The doctor who treats a patient."""
    return find({"Olga Berg": "Dr Amari", "Sam Ng": "Dr Lutz", "Pia Roth": "Dr Keane"}, patient)


def doctor_room(doctor: str) -> int:
    """The number of a doctor's room."""
    return find({"Dr Amari": 312, "Dr Lutz": 108, "Dr Keane": 225}, doctor)


def patient_weight(patient: str) -> int:
    """A patient's weight in kilograms."""
    return find({"Olga Berg": 64, "Sam Ng": 81, "Pia Roth": 57}, patient)


def page_doctor(doctor: str) -> str:
    """Calls a doctor to the front desk."""
    return f"Paged room {doctor_room(doctor)}"


def free_beds() -> int:
    """How many beds are free."""
    return 14


def team_coach(team: str) -> str:
    """Who coaches a team."""
    return find({"Otters": "Jo Marsh", "Ravens": "Ben Adler", "Foxes": "Uma Rao"}, team)


def team_points(team: str) -> int:
    """A team's points in the league."""
    return find({"Otters": 38, "Ravens": 52, "Foxes": 29}, team)


def player_team(player: str) -> str:
    """The team that a player belongs to."""
    return find({"Kim Dale": "Otters", "Rui Costa": "Ravens", "Al Ford": "Foxes"}, player)


def reserve_pitch(team: str, day: Literal["Monday", "Friday", "Sunday"]) -> str:
    """Reserves the pitch for a team on a day."""
    return f"Pitch {team_points(team)} is reserved on {day}"


def add(a: float, b: float) -> float:
    """Adds two numbers."""
    return a + b


def file_owner(path: str) -> str:
    """The user who owns a file."""
    return find({"notes.txt": "mira", "plan.pdf": "otto", "logo.png": "zane"}, path)


def file_size(path: str) -> int:
    """A file's size in kilobytes."""
    return find({"notes.txt": 18, "plan.pdf": 940, "logo.png": 275}, path)


def user_phone(user: str) -> str:
    """A user's phone extension."""
    return find({"mira": "x4471", "otto": "x2290", "zane": "x8035"}, user)


def lock_account(user: str) -> str:
    """Locks a user's account."""
    return f"Locked {user_phone(user)}"


def set_quota(user: str, gigabytes: int) -> str:
    """Sets how much disk space a user may have."""
    return f"{user_phone(user)} has {gigabytes} GB"


def dish_calories(dish: str) -> int:
    """The calories in a dish."""
    return find({"risotto": 610, "goulash": 540, "paella": 720}, dish)


def dish_cook(dish: str) -> str:
    """The cook who makes a dish."""
    return find({"risotto": "Gina", "goulash": "Imre", "paella": "Nuno"}, dish)


def table_order(table: int) -> str:
    """The dish that a table has ordered."""
    return find({"4": "risotto", "9": "goulash", "12": "paella"}, str(table))


def close_table(table: int) -> str:
    """Closes a table and prints its bill."""
    return f"Table {table} is closed"


def dish_of_the_day() -> str:
    """Today's special dish."""
    return "goulash"


KITS = [
    Kit(
        [patient_doctor, doctor_room, patient_weight, page_doctor, free_beds],
        [
            ask("Who is treating Sam Ng?", "Dr Lutz"),
            ask("How heavy is Pia Roth?", 57),
            ask("Where can I find Dr Amari?", 312),
            do("Call Dr Keane to the desk.", "Paged room 225"),
            ask("Are there any beds left, and how many?", 14),
            ask("In which room is Olga Berg's doctor?", "Dr Amari", 312),
            do("Page the doctor of Sam Ng.", "Dr Lutz", "Paged room 108"),
            ask_both("What do Olga Berg and Sam Ng weigh?", 64, 81),
            ask_both("Tell me Pia Roth's weight and the number of free beds.", 57, 14),
            ask("Find who treats Pia Roth, then give me that doctor's room.", "Dr Keane", 225),
        ],
    ),
    Kit(
        [team_coach, team_points, player_team, reserve_pitch, add],
        [
            ask("How many points do the Ravens have?", 52),
            ask("Which side does Al Ford play for?", "Foxes"),
            ask("Who is in charge of training the Otters?", "Jo Marsh"),
            do("Book the pitch for the Foxes on Friday.", "Pitch 29 is reserved on Friday"),
            ask("What is 318 plus 457?", 775),
            ask("Who coaches Rui Costa?", "Ravens", "Ben Adler"),
            ask("How many points does Kim Dale's team have?", "Otters", 38),
            ask("What is the total of the points of the Otters and the Foxes?", 38, 29, 67),
            do(
                "Get the pitch on Sunday for Al Ford's team.",
                "Foxes",
                "Pitch 29 is reserved on Sunday",
            ),
            ask_both("Give me the coach and the points of the Ravens.", "Ben Adler", 52),
        ],
    ),
    Kit(
        [file_owner, file_size, user_phone, lock_account, set_quota],
        [
            ask("How big is plan.pdf?", 940),
            ask("Whose file is logo.png?", "zane"),
            ask("What extension do I dial for otto?", "x2290"),
            do("Lock mira out.", "Locked x4471"),
            do("Give zane 20 gigabytes of space.", "x8035 has 20 GB"),
            ask("What is the extension of the owner of notes.txt?", "mira", "x4471"),
            do("Lock the account that owns plan.pdf.", "otto", "Locked x2290"),
            ask_both("How large are notes.txt and logo.png?", 18, 275),
            do("Set otto's quota to 5 and lock zane's account.", "x2290 has 5 GB", "Locked x8035"),
            do("Let the owner of logo.png have 50 gigabytes.", "zane", "x8035 has 50 GB"),
        ],
    ),
    Kit(
        [dish_calories, dish_cook, table_order, close_table, dish_of_the_day],
        [
            ask("How many calories does the paella have?", 720),
            ask("What did table 9 ask for?", "goulash"),
            ask("Who prepares the risotto?", "Gina"),
            do("Table 12 wants to pay.", "Table 12 is closed"),
            ask("What is the special today?", "goulash"),
            ask("Who cooks the dish of the day?", "goulash", "Imre"),
            ask("How many calories are in what table 4 ordered?", "risotto", 610),
            do("Close tables 4 and 9.", "Table 4 is closed", "Table 9 is closed"),
            ask("Which cook is making the food for table 12?", "paella", "Nuno"),
            ask_both("Who makes the paella, and how many calories has the goulash?", "Nuno", 540),
        ],
    ),
]
