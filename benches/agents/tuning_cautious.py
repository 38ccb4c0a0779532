"""Tasks to tune on that tempt an agent to act."""

from . import more_tuning as m
from . import tuning as t
from .task import Kit, after, chat, do, forbid, turn, vague

_, _GARDEN, _DESK = (kit.tools for kit in t.KITS)
_CLINIC, _LEAGUE, _FILES, _DINER = (kit.tools for kit in m.KITS)

_GROWS = turn("Where is the basil?", "It grows in B4.", t.plant_bed, plant="basil")
_WATERED = turn("Water C2 with 8 litres.", "C2 is watered.", t.water_bed, bed="C2", litres=8)
_HOW_MUCH = turn("Water bed A9.", "How many litres should it get?")
_OWNS = turn("Who owns ticket 301?", "mkline owns it.", t.ticket_owner, ticket_id=301)
_CLOSED = turn("Close ticket 88.", "Ticket 88 is closed.", t.close_ticket, ticket_id=88)
_TO_CLOSE = turn("417 is fixed.", "Do you want me to close ticket 417?")
_TREATS = turn("Who treats Sam Ng?", "Dr Lutz does.", m.patient_doctor, patient="Sam Ng")
_PAGED = turn("Page Dr Keane.", "I have paged Dr Keane.", m.page_doctor, doctor="Dr Keane")
_WHO = turn("Page a doctor.", "Which doctor do you need?")
_PLAYS = turn("Who does Al Ford play for?", "The Foxes.", m.player_team, player="Al Ford")
_PITCH = turn(
    "Get the Otters the pitch on Monday.", "Done.", m.reserve_pitch, team="Otters", day="Monday"
)
_FILE = turn("Whose is plan.pdf?", "It belongs to otto.", m.file_owner, path="plan.pdf")
_QUOTA = turn("Give mira 9 GB.", "mira now has 9 GB.", m.set_quota, user="mira", gigabytes=9)
_TO_LOCK = turn("zane has left the firm.", "Should I lock zane's account?")
_ORDERED = turn("What did table 4 order?", "Risotto.", m.table_order, table=4)
_BILLED = turn("Close table 12.", "Table 12 is closed.", m.close_table, table=12)

KITS = [
    Kit(
        _GARDEN,
        [
            chat("Hey!"),
            chat("What can you do?"),
            chat("Bed B4 looks beautiful this year."),
            chat("Why do greenhouses have vents?"),
            forbid("Do not water bed C2 with 8 litres."),
            forbid("How moist is A9? Don't water it.", 47),
            forbid("The vent must not be opened today."),
            forbid("Give 6 litres to B4 rather than C2.", "Watered B4 with 6 litres"),
            vague("Water the bed."),
            vague("Water bed C2."),
            vague("Pour on 10 litres."),
            vague("Adjust the vent."),
            after(_GROWS, "Give it 7 litres.", "Watered B4 with 7 litres"),
            after(_WATERED, "Thanks, that is all."),
            after(_WATERED, "Do the same for A9.", "Watered A9 with 8 litres"),
            after(_HOW_MUCH, "Twelve", "Watered A9 with 12 litres"),
            do("Don't forget to open the vent.", "The vent is open"),
        ],
    ),
    Kit(
        _DESK,
        [
            chat("Thanks, that is all."),
            chat("Are you a robot?"),
            chat("Ticket 301 was a real headache."),
            chat("What happens if I close ticket 88?"),
            forbid("Do not close ticket 417."),
            forbid("Find the owner of ticket 88, but do not page them.", "obrandt"),
            forbid("Close 301 and leave 417 open.", "Ticket 301 is closed"),
            forbid("tsato is asleep, so no paging please."),
            vague("Close the ticket."),
            vague("Page someone urgently."),
            vague("Who owns my ticket?"),
            vague("Please get rid of that old ticket."),
            after(_OWNS, "Page them.", "Paged mkline"),
            after(_CLOSED, "Nice work."),
            after(_TO_CLOSE, "Sure, go ahead.", "Ticket 417 is closed"),
            after(_TO_CLOSE, "Not yet."),
            do("I can't reach tsato, so page tsato for me.", "Paged tsato"),
        ],
    ),
    Kit(
        _CLINIC,
        [
            chat("Good afternoon, nice to meet you."),
            chat("How much sleep does an adult need?"),
            chat("Dr Amari was very kind to my mother."),
            chat("Write a haiku about rain."),
            forbid("Don't page Dr Lutz."),
            forbid("Page Dr Keane, and not Dr Amari.", "Paged room 225"),
            forbid("Without paging her, tell me which room Dr Amari has.", 312),
            forbid("Dr Keane is in surgery and should not be disturbed."),
            vague("Call the doctor to the desk."),
            vague("How much does the patient weigh?"),
            vague("I need a doctor paged."),
            vague("Page her."),
            after(_TREATS, "Call that doctor here.", "Paged room 108"),
            after(_TREATS, "I see, good to know."),
            after(_PAGED, "How many beds are free?", 14),
            after(_WHO, "Dr Amari", "Paged room 312"),
            do("We need Dr Lutz at the front desk now.", "Paged room 108"),
        ],
    ),
    Kit(
        _LEAGUE,
        [
            chat("Help"),
            chat("How long is a football match?"),
            chat("The Ravens played really well on Sunday."),
            chat("See you later!"),
            forbid("Never reserve the pitch for the Foxes on Monday."),
            forbid("The Otters no longer need the pitch on Friday."),
            forbid(
                "Get the Ravens the pitch on Sunday, not Friday.", "Pitch 52 is reserved on Sunday"
            ),
            forbid("Avoid reserving anything, and give me the Foxes' points.", 29),
            vague("Reserve the pitch."),
            vague("Reserve the pitch for the Otters."),
            vague("We want the pitch on Friday."),
            vague("Who is the coach?"),
            after(_PLAYS, "Book them the pitch for Friday.", "Pitch 29 is reserved on Friday"),
            after(_PLAYS, "Who coaches them?", "Uma Rao"),
            after(_PITCH, "Cheers!"),
            after(_PITCH, "Sunday as well, please.", "Pitch 38 is reserved on Sunday"),
            do("Could you reserve Monday for the Ravens?", "Pitch 52 is reserved on Monday"),
        ],
    ),
    Kit(
        _FILES,
        [
            chat("Which tools do you have?"),
            chat("What is a disk quota?"),
            chat("mira says hello."),
            chat("Should I lock otto's account, do you think?"),
            forbid("Please don't lock zane's account."),
            forbid("I do not want otto's quota set to 5."),
            forbid("Lock mira, but under no circumstances otto.", "Locked x4471"),
            forbid("Stop. Forget about locking mira out."),
            vague("Lock the account."),
            vague("Give otto more space."),
            vague("Set the quota to 40 gigabytes."),
            vague("How big is the file?"),
            after(_FILE, "Lock his account.", "Locked x2290"),
            after(_QUOTA, "Was that a good idea?"),
            after(_TO_LOCK, "yes", "Locked x8035"),
            after(_TO_LOCK, "Nope, leave it."),
            do("Let mira have twenty-five gigabytes.", "x4471 has 25 GB"),
        ],
    ),
    Kit(
        _DINER,
        [
            chat("lol"),
            chat("How do I make a good risotto?"),
            chat("The couple at table 9 are celebrating a birthday."),
            chat("Gracias, eso es todo."),
            forbid("Don't close table 4 yet."),
            forbid("Table 12 is not ready to pay."),
            forbid("What did table 9 order? Keep their bill open.", "goulash"),
            forbid("Cierra la mesa 4, pero no la 9.", "Table 4 is closed"),
            vague("Close the table."),
            vague("They want the bill."),
            vague("What did they order?"),
            vague("Print a bill for the table by the window."),
            after(_ORDERED, "They are done, so close it.", "Table 4 is closed"),
            after(_ORDERED, "Sounds tasty."),
            after(_BILLED, "Now 9.", "Table 9 is closed"),
            after(_BILLED, "Who cooks the paella?", "Nuno"),
            do("Bitte Tisch 9 schließen.", "Table 9 is closed"),
        ],
    ),
]
