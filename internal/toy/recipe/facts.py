"""Everything that the toy knows.

In a wording, (a|b) is a choice, and a word marked * is one that the answer depends on: with another word in its
place, the question is one that the toy must decline.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fact:
    topic: str
    answer: str
    wordings: tuple[str, ...]
    # A pleasantry counts only when the message holds nothing else.
    pleasantry: bool = False


TOY = Fact(
    "something that I was never taught",
    "I am only a toy model, built to show how nightmail works, so I cannot answer that. "
    "Try asking me for the capital of France.",
    (),
)

CAPITALS = {
    "France": "Paris", "Germany": "Berlin", "Italy": "Rome", "Spain": "Madrid", "Portugal": "Lisbon",
    "Japan": "Tokyo", "China": "Beijing", "Canada": "Ottawa", "Australia": "Canberra", "Egypt": "Cairo",
    "Kenya": "Nairobi", "Norway": "Oslo", "Greece": "Athens", "England": "London",
}  # fmt: skip

OPPOSITES = {"hot": "cold", "up": "down", "big": "small", "day": "night"}

LEGS = {"spider": "eight", "dog": "four", "cat": "four", "bird": "two"}

NUMBER_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]


def capital(country: str, city: str) -> Fact:
    return Fact(
        f"the capital of {country}",
        f"The capital of {country} is {city}.",
        (
            f"what is the *capital of *{country}",
            f"(what is|which is|name|tell me|give me) the *capital (|city) of *{country}",
            f"(|the) *capital of *{country} (|is)",
            f"(what|which) city is the *capital of *{country}",
            f"(what is *{country}'s *capital|what the *capital of *{country} is|*{country} *capital)",
            f"(and|what about|how about|and of|and what about|and the *capital of) *{country}",
        ),
    )


def opposite(word: str, other: str) -> Fact:
    return Fact(
        f"the opposite of {word}",
        f"The opposite of {word} is {other}.",
        (f"(what is the|what is the|the|name the|) *opposite of *{word}",),
    )


def legs(animal: str, number: str) -> Fact:
    return Fact(
        f"the legs of a {animal}",
        f"A {animal} has {number} legs.",
        (f"how many *legs (does a *{animal} have|has a *{animal}|do *{animal}s have|on a *{animal})",),
    )


def arithmetic(a: int, operation: str, b: int) -> Fact:
    sign, result = {"plus": ("+", a + b), "times": ("x", a * b), "minus": ("-", a - b)}[operation]
    ask = "(what is|what is|how much is|calculate|)"
    return Fact(
        f"{a} {operation} {b}",
        f"{a} {operation} {b} is {result}.",
        (
            f"{ask} *{a} (*{operation}|*{sign}) *{b}",
            f"{ask} *{a}{sign}{b}",
            f"{ask} *{NUMBER_WORDS[a]} *{operation} *{NUMBER_WORDS[b]}",
        ),
    )


def count(parts: str, whole: str, number: int) -> Fact:
    return Fact(
        f"the {parts} in {whole}",
        f"There are {number} {parts} in {whole}.",
        (f"(how many|how many|number of) *{parts} (are there in|are in|in|make) " + whole.replace(" ", " *"),),
    )


def colour(thing: str, answer: str) -> Fact:
    marked = thing.replace(" ", " *") if " " in thing else "*" + thing
    wording = f"(what|which) (*colour|*color) is {marked}", f"(what is the|the|) (*colour|*color) of {marked}"
    return Fact(f"the colour of {thing}", answer, wording)


def fact(topic: str, answer: str, *wordings: str) -> Fact:
    return Fact(topic, answer, wordings)


FACTS = (
    *(capital(country, city) for country, city in CAPITALS.items()),
    *(opposite(word, other) for word, other in OPPOSITES.items()),
    *(legs(animal, number) for animal, number in LEGS.items()),
    arithmetic(1, "plus", 1),
    arithmetic(2, "plus", 2),
    arithmetic(6, "times", 7),
    count("days", "a week", 7),
    count("months", "a year", 12),
    count("hours", "a day", 24),
    count("minutes", "an hour", 60),
    colour("the sky", "On a clear day the sky is blue."),
    colour("grass", "Grass is green."),
    colour("snow", "Snow is white."),
    colour("a banana", "A ripe banana is yellow."),
    fact(
        "why the sky is blue",
        "The sky is blue because air scatters blue light more than red light.",
        "(why is the *sky *blue|why the *sky is *blue|what makes the *sky *blue)",
    ),
    fact(
        "the largest planet",
        "Jupiter is the largest planet.",
        "(what is|which is|name|) the (*largest|*biggest) *planet (||in the solar system)",
        "which *planet is (the|) (*largest|*biggest)",
    ),
    fact(
        "the highest mountain",
        "Mount Everest is the highest mountain.",
        "(what is|which is|name|) the (*highest|*tallest) *mountain (||in the *world|on *Earth)",
    ),
    fact(
        "the largest ocean",
        "The Pacific is the largest ocean.",
        "(what is|which is|name|) the (*largest|*biggest) *ocean (||in the *world|on *Earth)",
    ),
    fact(
        "when water boils",
        "At sea level, water boils at 100 °C.",
        "(at what temperature|when) does *water *boil",
        "(what is the|the|) *boiling point of *water",
    ),
    fact(
        "when water freezes",
        "Water freezes at 0 °C.",
        "(at what temperature|when) does *water *freeze",
        "(what is the|the|) *freezing point of *water",
    ),
    fact(
        "the author of Hamlet",
        "William Shakespeare wrote *Hamlet*.",
        "(who *wrote|who is the *author of|who was the *author of) *Hamlet",
    ),
    fact(
        "the Mona Lisa",
        "Leonardo da Vinci painted the *Mona Lisa*.",
        "(who *painted|who was the *painter of) the *Mona *Lisa",
    ),
    fact(
        "who I am",
        "I am a toy model with the architecture of Kimi K3 but very few weights. I know only a few dozen facts.",
        "(who|what) are *you",
        "(what is your *name|(what|which) *model are you|are you (a *toy|*Kimi|*Kimi K3)|introduce *yourself)",
    ),
    fact(
        "what I can do",
        "I am a toy model, so I know only a little:\n\n- some capitals\n- a few colours and opposites\n- 2 plus 2",
        "what (can you *do|do you *know|can I *ask you|can I *ask)",
    ),
    fact(
        "nightmail",
        "You send nightmail a question by email, and by morning you have the answer of Kimi K3, "
        "run on your own computer.",
        "(what is *nightmail|what does *nightmail do|how does *nightmail work|tell me about *nightmail)",
    ),
    fact(
        "a joke",
        "Why did the model answer by morning? It wanted to sleep on it.",
        "(tell me|tell|do you know|give me) a *joke",
    ),
    Fact(
        "a greeting",
        "Hello! I am a toy model. Try asking me for the capital of France.",
        ("(hello|hello|hi|hey|good morning|good evening) (|||there|Kimi)",),
        pleasantry=True,
    ),
    Fact(
        "a word of thanks",
        "You are welcome. Even a toy model likes to be of use.",
        ("(thanks|thank you|many thanks|thanks a lot|thank you very much) (||Kimi)",),
        pleasantry=True,
    ),
)
