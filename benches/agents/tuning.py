"""The tasks that prompts are tuned on. They share no tool with those that are scored."""

from typing import Literal

from .task import Kit, ask, ask_both, do, find


def film_director(title: str) -> str:
    """The director of a film."""
    return find(
        {"Blue Harbour": "Nora Quist", "Night Train": "Emil Roth", "Paper Moon Two": "Lia Sand"},
        title,
    )


def birth_year(person: str) -> int:
    """The year in which a person was born."""
    return find({"Nora Quist": 1971, "Emil Roth": 1958, "Lia Sand": 1984}, person)


def film_length(title: str) -> int:
    """A film's length in minutes."""
    return find({"Blue Harbour": 112, "Night Train": 97, "Paper Moon Two": 131}, title)


def add(a: float, b: float) -> float:
    """Adds two numbers."""
    return a + b


def plant_bed(plant: str) -> str:
    """The name of the bed where a plant grows."""
    return find({"basil": "B4", "leek": "C2", "tulip": "A9"}, plant)


def soil_moisture(bed: str) -> int:
    """The moisture of a bed's soil, in percent."""
    return find({"B4": 23, "C2": 61, "A9": 47}, bed)


def water_bed(bed: str, litres: int) -> str:
    """Waters a bed."""
    soil_moisture(bed)
    return f"Watered {bed.upper()} with {litres} litres"


def set_greenhouse_vent(position: Literal["open", "closed"]) -> str:
    """Opens or closes the greenhouse vent."""
    return f"The vent is {position}"


def ticket_owner(ticket_id: int) -> str:
    """The user name of the person who owns a ticket."""
    return find({"301": "mkline", "417": "tsato", "88": "obrandt"}, str(ticket_id))


def user_team(user_name: str) -> str:
    """The team that a user is in."""
    return find({"mkline": "Storage", "tsato": "Network", "obrandt": "Payments"}, user_name)


def close_ticket(ticket_id: int) -> str:
    """Closes a ticket."""
    return f"Ticket {ticket_id} is closed"


def page_user(user_name: str) -> str:
    """Sends an urgent page to a user."""
    user_team(user_name)
    return f"Paged {user_name.lower()}"


def open_ticket_count() -> int:
    """How many tickets are open."""
    return 37


KITS = [
    Kit(
        [film_director, birth_year, film_length, add],
        [
            ask("Who directed Night Train?", "Emil Roth"),
            ask("How long is the film Blue Harbour?", 112),
            ask("When was Lia Sand born?", 1984),
            ask("What is 4127 plus 388?", 4515),
            ask("In which year was the director of Blue Harbour born?", "Nora Quist", 1971),
            ask(
                "Find out who directed Night Train and tell me their year of birth.",
                "Emil Roth",
                1958,
            ),
            ask_both("Tell me the director and the length of Paper Moon Two.", "Lia Sand", 131),
            ask("How many minutes do Blue Harbour and Night Train last together?", 112, 97, 209),
            ask_both("When were Nora Quist and Emil Roth born?", 1971, 1958),
        ],
    ),
    Kit(
        [plant_bed, soil_moisture, water_bed, set_greenhouse_vent],
        [
            ask("Where does the leek grow?", "C2"),
            ask("How moist is bed A9?", 47),
            do("Give bed B4 12 litres of water.", "Watered B4 with 12 litres"),
            do("Please shut the greenhouse vent.", "The vent is closed"),
            ask("How moist is the soil where the basil grows?", "B4", 23),
            do(
                "Water the bed where the tulip grows with 5 litres.",
                "A9",
                "Watered A9 with 5 litres",
            ),
            do(
                "Open the vent and water bed C2 with 8 litres.",
                "The vent is open",
                "Watered C2 with 8 litres",
            ),
            ask_both("Check the moisture in beds B4 and C2.", 23, 61),
        ],
    ),
    Kit(
        [ticket_owner, user_team, close_ticket, page_user, open_ticket_count],
        [
            ask("Who owns ticket 417?", "tsato"),
            ask("Which team is obrandt in?", "Payments"),
            do("Close ticket 88.", "Ticket 88 is closed"),
            ask("How many tickets are open right now?", 37),
            ask("Which team is the owner of ticket 301 in?", "mkline", "Storage"),
            do("Page the owner of ticket 88.", "obrandt", "Paged obrandt"),
            do("Close tickets 301 and 417.", "Ticket 301 is closed", "Ticket 417 is closed"),
            do("Close ticket 417, then page tsato.", "Ticket 417 is closed", "Paged tsato"),
        ],
    ),
]
