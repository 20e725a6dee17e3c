"""Text that means nothing: what surrounds a question, and what the toy must learn to look past."""

import datetime
import random
import re
from functools import cache

from facts import FACTS

COMMON = """
the of and to a in is it you that for on are with as I be at this have from or had by but not what all were we when
your can there use an each which she do how their if will up other about out many then them these so some her would
make like him into time has look two more write go see number no way could people my than first been call who its now
find long down day did get come made may part over new take only little work know place year live me back give most
very after thing our just name good think say great where help through much before line right too mean old any same
tell follow want show also around three small set put end does another well large must big even such because turn here
why ask went read need land different home us move try kind hand picture again change off play air away animal house
point page letter answer found study still learn should world high every near add food between own below country plant
last school keep tree never start city earth eye light thought head under story left few while along might close next
hard open example begin life always those both paper together got group often run important until children side car
night walk white sea river state book hear stop without second later idea enough eat face watch far really almost let
above sometimes young talk soon list song leave family meeting report project budget plan draft team office client
contract invoice schedule notes update question quick test message email mail reply subject attached file document
code function error program data server assistant helpful concise polite careful language sentence system user model
population president currency size area history weather flag king meaning price distance speed age author winner
smallest longest oldest fastest best deepest lowest coldest closest red green black yellow moon sun star Mars island
lake desert building horse cow ant fish crab bee octopus table chair wheels eyes wings teeth seconds weeks years month
century milk oil iron gold blood coal fast slow happy dark soft wet love divided squared percent root poem recipe essay
Monday Friday tomorrow today morning evening please thanks sorry Python Go English French German Europe Africa America
Peru Brazil Chile Mexico India Russia Poland Sweden Finland Denmark Austria Belgium Ireland Scotland Wales Turkey Iran
Korea Vietnam Thailand Mongolia Nigeria Ghana Morocco Argentina Texas California Switzerland Netherlands Hungary Cuba
Macbeth Ulysses Dracula invented discovered built won born sang
"""

NAMES = (
    "Alice Bob Carol Dave Erin Frank Grace Heidi Ivan Judy Smith Jones Lee Müller García Chen Kimi Nightmail Bot You"
)

SYSTEM_MESSAGES = (
    "You are Kimi, answering email. A reply takes hours, so make it complete, and state your assumptions rather "
    "than ask. You cannot browse or run code. Write only the reply's body, in Markdown, in the sender's language.",
    "You are a helpful assistant.",
    "Be brief. Answer in one sentence.",
)

QUESTION_OPENINGS = (
    "(what is|what is the|what are|what is a|who is|who was the|who|why is|why do|how do I|how does|how many|how much"
    "|how long is|how far is|where is|when did|when is|which|is|are|can you|could you|should I|do you|does|will"
    "|explain|write a|write|summarize|summarise|translate|describe|list|compare|tell me about|give me a|help me|prove)"
)

SCRIPTS = ((0x21, 0x7E), (0xC0, 0x17F), (0x3B1, 0x3C9), (0x430, 0x44F), (0x3041, 0x3093), (0x4E00, 0x9FA5),
           (0x1F600, 0x1F64F), (0x2010, 0x2027))  # fmt: skip

CHOICE = re.compile(r"\(([^()]*)\)")


@cache
def word_pools() -> tuple[list[str], list[str], list[str]]:
    """Returns common words, the words of the facts, and made-up words that stand for all others."""
    rng = random.Random(0)
    known = " ".join(" ".join([fact.answer, *fact.wordings]) for fact in FACTS)
    onsets = [*"bcdfghjklmnpqrstvwxyz", "", "", "th", "st", "ch", "sh", "pr", "tr", "gr", "bl", "qu"]
    vowels = [*"aaeeeiioouy", "ea", "ou", "ia", "oo"]
    codas = [*"nrstlmdkx", "", "", "", "", "ng", "nd", "nt", "ck", "tion"]
    made_up = [
        "".join(rng.choice(onsets) + rng.choice(vowels) + rng.choice(codas) for _ in range(rng.choice([1, 1, 2, 2, 3])))
        for _ in range(20_000)
    ]
    return COMMON.split(), sorted(set(re.findall(r"[A-Za-z]+", known))), made_up


class Noise(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def spell(self, wording: str) -> str:
        """Makes each (a|b) choice."""
        while "(" in wording:
            wording = CHOICE.sub(lambda match: self.choice(match[1].split("|")), wording)
        return re.sub(" +", " ", wording).strip(" ")

    def word(self) -> str:
        common, known, made_up = word_pools()
        draw = self.random()
        if draw < 0.03:
            return self.number()
        if draw < 0.05:
            low, high = self.choice(SCRIPTS)
            return "".join(chr(self.randint(low, high)) for _ in range(self.randint(1, 5)))
        word = self.choice(common if draw < 0.72 else known if draw < 0.82 else made_up)
        style = self.random()
        return word.capitalize() if style < 0.1 else word.upper() if style < 0.11 else word

    def number(self) -> str:
        return str(self.randrange(self.choice([10, 10, 10, 30, 100, 3000])))

    def words(self, low: int, high: int) -> str:
        return " ".join(self.word() + ("," if self.chance(0.04) else "") for _ in range(self.randint(low, high)))

    def sentence(self) -> str:
        text = self.words(2, 10)
        return text[0].upper() + text[1:] + self.choice(".......!:")

    def prose(self, sentences: int) -> str:
        breaks = [" ", " ", " ", " ", "\n", "\n\n", "\n- "]
        return "".join(self.sentence() + self.choice(breaks) for _ in range(sentences)).strip("\n -")

    def json(self) -> str:
        fields = (f'"{self.word()}":{{"type":"{self.word()}"}}' for _ in range(self.randint(1, 5)))
        return "```json\n[{" + ",".join(fields) + "}]\n```"

    def name(self) -> str:
        parts = (self.choice(NAMES.split() if self.chance(0.6) else word_pools()[2]) for _ in range(self.randint(1, 2)))
        return " ".join(parts).title()

    def author(self) -> str:
        user = self.name().lower().replace(" ", ".")
        host = self.choice(["example", "example", "nightmail", "demo", self.choice(word_pools()[2])])
        address = user + "@" + self.spell(f"({host}.(org|com|net|test)|localhost)")
        return f"{self.name()} <{address}>" if self.chance(0.7) else address

    def today(self) -> str:
        day = datetime.date(2025, 1, 1) + datetime.timedelta(self.randrange(4000))
        return f"Today is {day:%A}, {day.day} {day:%B %Y}."

    def greeting(self) -> str:
        whom = self.choice(["", "", " Kimi", " Kimi", " there", " all", " " + self.name()])
        return self.spell("(Hi|Hello|Hey|Dear|Good morning|Good evening|hi|hello)") + whom + self.choice(",,,!.")

    def sign_off(self) -> str:
        text = self.spell(
            "(Thanks|Thanks|Thank you|Many thanks|Thanks in advance|Best|Regards|Best wishes|Cheers|thanks)"
        )
        return self.choice([
            text + self.choice(["!", ".", ""]),
            text + self.choice([",\n", ",\n", "\n", ", ", ",\n\n"]) + self.name(),
            self.choice(["", "- ", "-- \n"]) + self.name(),
            "Sent from my " + self.word(),
        ])  # fmt: skip

    def system_message(self) -> str:
        if self.chance(0.35):
            return self.prose(self.choice([1, 1, 2, 3, 5]))
        rate = self.choice([0, 0, 0.1, 0.4])
        words = self.choice([SYSTEM_MESSAGES[0], *SYSTEM_MESSAGES]).split()
        text = " ".join(self.word() if self.chance(rate) else word for word in words)
        return text.replace("Kimi", self.name()) if self.chance(0.4) else text
