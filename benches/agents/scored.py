"""The 50 tasks that are scored: 25 take one call, and 25 take two or three. Never tune on them."""

from typing import Annotated, Literal

from inferna.agents import Ge, Le

from .task import Kit, ask, ask_both, do, find


def product_price(product: str) -> int:
    """The price of a product in dollars."""
    return find({"kettle": 34, "toaster": 47, "blender": 89, "lamp": 26}, product)


def stock_level(product: str) -> int:
    """How many units of a product are in stock."""
    return find({"kettle": 12, "toaster": 73, "blender": 5, "lamp": 41}, product)


def order_product(order_id: int) -> str:
    """The product that was bought in an order."""
    return find({"1042": "blender", "2217": "kettle", "3150": "lamp"}, str(order_id))


def cancel_order(order_id: int) -> str:
    """Cancels an order."""
    return f"Order {order_id} is cancelled"


def multiply(a: float, b: float) -> float:
    """Multiplies two numbers."""
    return a * b


def get_manager(employee: str) -> str:
    """The name of an employee's manager."""
    return find({"Alice": "Priya", "Tom": "Henrik", "Priya": "Walter", "Marta": "Priya"}, employee)


def get_phone(employee: str) -> str:
    """An employee's phone number."""
    return find(
        {
            "Alice": "555-0141",
            "Tom": "555-0172",
            "Priya": "555-0118",
            "Henrik": "555-0193",
            "Marta": "555-0155",
        },
        employee,
    )


def get_office(employee: str) -> str:
    """The city of an employee's office."""
    return find(
        {
            "Alice": "Lisbon",
            "Tom": "Dublin",
            "Priya": "Tallinn",
            "Henrik": "Bergen",
            "Marta": "Porto",
        },
        employee,
    )


def vacation_days(employee: str) -> int:
    """How many vacation days an employee has left."""
    return find({"Alice": 14, "Tom": 6, "Priya": 21, "Henrik": 9, "Marta": 17}, employee)


def set_light(room: Literal["kitchen", "bedroom", "hall"], state: Literal["on", "off"]) -> str:
    """Turns a room's light on or off."""
    return f"The {room} light is {state}"


def room_temperature(room: Literal["kitchen", "bedroom", "hall"]) -> int:
    """The temperature of a room in Celsius."""
    return {"kitchen": 24, "bedroom": 17, "hall": 19}[room]


def set_thermostat(degrees: Annotated[int, Ge(5), Le(30)]) -> str:
    """Sets the thermostat to a temperature in Celsius."""
    return f"The thermostat is set to {degrees}"


def lock_door(door: Literal["front", "back"]) -> str:
    """Locks a door."""
    return f"The {door} door is locked"


def locate_person(name: str) -> str:
    """The room that a person is in."""
    return find({"Sam": "bedroom", "Jo": "kitchen"}, name)


def flight_destination(flight: str) -> str:
    """The city that a flight goes to."""
    return find({"KL204": "Vienna", "BA77": "Nairobi", "LH930": "Osaka"}, flight)


def flight_gate(flight: str) -> str:
    """The gate that a flight leaves from."""
    return find({"KL204": "D12", "BA77": "A3", "LH930": "F28"}, flight)


def get_weather(city: str) -> str:
    """Today's weather in a city."""
    return find({"Vienna": "foggy", "Nairobi": "windy", "Osaka": "snowing", "Lima": "cloudy"}, city)


def book_hotel(city: str, nights: int) -> str:
    """Books a hotel in a city."""
    get_weather(city)
    return f"Booked {nights} nights in {city.title()}"


def book_author(title: str) -> str:
    """The author of a book."""
    return find(
        {
            "Salt Roads": "Mina Okafor",
            "The Glass Bee": "Peter Lund",
            "Winter Ledger": "Rosa Duarte",
        },
        title,
    )


def author_country(author: str) -> str:
    """The country that an author comes from."""
    return find({"Mina Okafor": "Ghana", "Peter Lund": "Denmark", "Rosa Duarte": "Chile"}, author)


def book_shelf(title: str) -> int:
    """The number of the shelf that holds a book."""
    return find({"Salt Roads": 52, "The Glass Bee": 18, "Winter Ledger": 64}, title)


def reserve_book(title: str) -> str:
    """Reserves a book."""
    return f"Reserved from shelf {book_shelf(title)}"


def closing_time() -> str:
    """When the library closes today."""
    return "7:45"


KITS = [
    Kit(
        [product_price, stock_level, order_product, cancel_order, multiply],
        [
            ask("How much does a toaster cost?", 47),
            ask("How many units of the lamp are in stock?", 41),
            ask("What was bought in order 2217?", "kettle"),
            do("Please cancel order 3150.", "Order 3150 is cancelled"),
            ask("What is 237 times 41?", 9717),
            ask("What is the price of the product in order 1042?", "blender", 89),
            ask(
                "Look up what was bought in order 2217 and tell me how many of those are in stock.",
                "kettle",
                12,
            ),
            ask("How much would it cost to buy the lamp 17 times?", 26, 442),
            ask_both("What are the price and the stock level of the blender?", 89, 5),
            do(
                "Cancel orders 1042 and 2217.", "Order 1042 is cancelled", "Order 2217 is cancelled"
            ),
        ],
    ),
    Kit(
        [get_manager, get_phone, get_office, vacation_days],
        [
            ask("Who is Tom's manager?", "Henrik"),
            ask("What is Marta's phone number?", "555-0155"),
            ask("In which city does Alice work?", "Lisbon"),
            ask("How many vacation days does Priya have left?", 21),
            ask("I need to ring Henrik. What is his number?", "555-0193"),
            ask("What is the phone number of Alice's manager?", "Priya", "555-0118"),
            ask("In which city is the office of Tom's manager?", "Henrik", "Bergen"),
            ask("Who is the manager of Marta's manager?", "Priya", "Walter"),
            ask_both("Give me Tom's phone number and his office.", "555-0172", "Dublin"),
            ask_both("How many vacation days do Alice and Marta each have left?", 14, 17),
        ],
    ),
    Kit(
        [set_light, room_temperature, set_thermostat, lock_door, locate_person],
        [
            do("Turn on the kitchen light.", "The kitchen light is on"),
            ask("How warm is it in the bedroom?", 17),
            do("Set the thermostat to 21 degrees.", "The thermostat is set to 21"),
            do("Lock the back door.", "The back door is locked"),
            ask("Where is Sam?", "bedroom"),
            do(
                "Turn off the hall light and lock the front door.",
                "The hall light is off",
                "The front door is locked",
            ),
            ask("What is the temperature in the room that Jo is in?", "kitchen", 24),
            do(
                "Turn off the light in the room where Sam is.",
                "bedroom",
                "The bedroom light is off",
            ),
            ask_both("What are the temperatures in the kitchen and the hall?", 24, 19),
            do(
                "Lock both doors, then set the thermostat to 16.",
                "The front door is locked",
                "The back door is locked",
                "The thermostat is set to 16",
            ),
        ],
    ),
    Kit(
        [flight_destination, flight_gate, get_weather, book_hotel],
        [
            ask("Where does flight BA77 go?", "Nairobi"),
            ask("Which gate does KL204 leave from?", "D12"),
            ask("What is the weather like in Lima today?", "cloudy"),
            do("Book me a hotel in Vienna for 3 nights.", "Booked 3 nights in Vienna"),
            ask("I am on flight LH930. Where do I board?", "F28"),
            ask("What is the weather at the destination of flight KL204?", "Vienna", "foggy"),
            do(
                "Book a hotel for 2 nights in the city that flight LH930 goes to.",
                "Osaka",
                "Booked 2 nights in Osaka",
            ),
            ask_both("Tell me the gate and the destination of flight BA77.", "A3", "Nairobi"),
            ask_both("What is the weather in Osaka and in Nairobi?", "snowing", "windy"),
            ask(
                "Book a hotel in Lima for 4 nights and tell me the weather there.",
                "Booked 4 nights in Lima",
                "cloudy",
            ),
        ],
    ),
    Kit(
        [book_author, author_country, book_shelf, reserve_book, closing_time],
        [
            ask("Who wrote Salt Roads?", "Mina Okafor"),
            ask("Which country is Peter Lund from?", "Denmark"),
            ask("On which shelf can I find Winter Ledger?", 64),
            do("Reserve The Glass Bee for me.", "Reserved from shelf 18"),
            ask("When does the library close today?", "7:45"),
            ask(
                "Which country does the author of Winter Ledger come from?", "Rosa Duarte", "Chile"
            ),
            ask(
                "Find the author of Salt Roads and tell me where they are from.",
                "Mina Okafor",
                "Ghana",
            ),
            ask_both("Who wrote The Glass Bee, and on which shelf is it?", "Peter Lund", 18),
            ask(
                "Reserve Salt Roads and tell me when the library closes.",
                "Reserved from shelf 52",
                "7:45",
            ),
            ask_both(
                "Who are the authors of Salt Roads and Winter Ledger?", "Mina Okafor", "Rosa Duarte"
            ),
        ],
    ),
]
