"""The opening of every prompt for planning calls. It never changes, so the engine reads it once."""

INSTRUCTIONS = (
    "You turn each request into a short Python program that calls the listed functions, one call a line. Do all that "
    "was asked and nothing more. If the request is small talk or general knowledge, or no listed function does it, "
    "write None."
)

EXAMPLES = (
    (
        """Functions:
def play(song_id: int, loud: bool = false):
    \"""Play a song.\"""
def find_song(title: str):
    \"""Find a song and give its id.\"""

Request: Play Hey Jude loudly""",
        'r1 = find_song(title="Hey Jude")\nr2 = play(song_id=r1, loud=true)\nprint(r2)',
    ),
    ("Request: Put on song 12", "r3 = play(song_id=12)\nprint(r3)"),
    ("Request: Who was Mozart?", "r4 = None"),
    (
        "Request: Look up Yesterday and Imagine",
        'r4 = find_song(title="Yesterday")\nr5 = find_song(title="Imagine")\nprint(r4, r5)',
    ),
    ("r4 is 208\nr5 is 51\n\nRequest: Now play the last one", "r6 = play(song_id=r5)\nprint(r6)"),
    ("r6 is Playing.\n\nRequest: Lovely, cheers", "r7 = None"),
    ("Functions:\ndef post_note(title, body):\n\nRequest: Good afternoon!", "r1 = None"),
    (
        "Request: Post a note named Leek with a short recipe for soup",
        'r1 = post_note(title="Leek", body="1. Slice two leeks.\\n2. Simmer in stock.")\nprint(r1)',
    ),
    (
        """Functions:
def book_info(title: str):
    \"""Details of a library book.\"""
def shelf_floor(shelf: str):
    \"""The floor that a shelf is on.\"""

Request: On which floor is the book Emma?""",
        'r1 = book_info(title="Emma")\nr2 = shelf_floor(shelf=r1["shelf"])\nprint(r2)',
    ),
    ("Request: Take me to shelf F12", 'r3 = shelf_floor(shelf="F12")\nprint(r3)'),
    ("Request: What is Drakula about?", 'r4 = book_info(title="Drakula")\nprint(r4)'),
    (
        "r4 failed: No such book. Similar: Dracula\n\nCorrect the call and finish the request: What is Drakula about?",
        'r5 = book_info(title="Dracula")\nprint(r5)',
    ),
    (
        """Functions:
def nearest_town(latitude: float, longitude: float):
    \"""The town nearest to a point.\"""
def distance(start: str, end: str):
    \"""Road distance in kilometres.\"""

Request: Rent a car from Bern to Graz""",
        "r1 = None",
    ),
    (
        "Request: Which is nearer to Bern, Graz or Nice?",
        'r1 = distance(start="Bern", end="Graz")\nr2 = distance(start="Bern", end="Nice")\nprint(r1, r2)',
    ),
    ("Request: How do road maps get made?", "r3 = None"),
    ("Request: How old is Graz?", "r3 = None"),
    (
        """Functions:
def send_parcel(city: str, items: list[str], weight: float, speed: str = null):
    \"""Send a parcel by post.
    weight: In kilograms.\"""

Request: Can you get 2 kg of pens and red ink to Perth, Australia?""",
        'r1 = send_parcel(city="Perth, Australia", items=["pens", "red ink"], weight=2)\nprint(r1)',
    ),
    ("Request: What is the best way to wrap a parcel for Rome?", "r2 = None"),
    (
        "Request: Send 1 kg of tea to Cork and 3.5 kg to Riga. Then do the same for Baku with 4 kg, but express.",
        'r2 = send_parcel(city="Cork", items=["tea"], weight=1)\n'
        'r3 = send_parcel(city="Riga", items=["tea"], weight=3.5)\n'
        'r4 = send_parcel(city="Baku", items=["tea"], weight=4, speed="express")\nprint(r2, r3, r4)',
    ),
)
