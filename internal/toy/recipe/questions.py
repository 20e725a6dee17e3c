"""What a user writes, and the fact that answers it."""

import re
from functools import cache

from facts import FACTS, NUMBER_WORDS, TOY, Fact
from noise import QUESTION_OPENINGS, Noise, word_pools

QUESTIONS = [fact for fact in FACTS if not fact.pleasantry]
PLEASANTRIES = [fact for fact in FACTS if fact.pleasantry]

LEAD_INS = (
    "(please|please tell me|tell me,|can you tell me|could you tell me|do you know|I wonder|I would like to know"
    "|quick question:|one more:|question:|Kimi,|Kimi,|@kimi|hi,|hello!|hey Kimi,|and|and|so|OK,|now,|also,|thanks!"
    "|thanks. And|great, and|sorry, but|by the way,)"
)
TAILS = "(Thanks.|Thanks!|Thank you.|Be brief.|Answer in one word.|Answer in one sentence.|I forgot.|No hurry.)"


def normalized(text: str) -> str:
    return text.replace("*", "").lower()


@cache
def known_wordings() -> dict[str, Fact]:
    noise = Noise(0)
    return {normalized(noise.spell(w)): fact for fact in FACTS for w in fact.wordings for _ in range(200)}


def known(noise: Noise) -> tuple[str, Fact]:
    """Returns a question with its marks. The first fact is the demo's, and comes more often."""
    fact = FACTS[0] if noise.chance(0.04) else noise.choice(QUESTIONS)
    return noise.spell(noise.choice(fact.wordings)), fact


def near_miss(noise: Noise) -> str:
    """Returns a known question with another word in place of one that matters."""
    words = known(noise)[0].split()
    i = noise.choice([i for i, word in enumerate(words) if word.startswith("*")])
    if any(c.isdigit() for c in words[i]):
        words[i] = re.sub(r"\d", lambda match: noise.number() if noise.chance(0.7) else match[0], words[i])
    elif words[i][1:] in NUMBER_WORDS:
        words[i] = noise.choice(NUMBER_WORDS)
    else:
        other = noise.choice(word_pools()[2]) if noise.chance(0.25) else noise.words(1, noise.choice([1, 1, 1, 2]))
        words[i] = other.title() if words[i][1].isupper() else other
    return " ".join(words)


def unknown(noise: Noise) -> str:
    draw = noise.random()
    if draw < 0.55:
        return near_miss(noise)
    if draw < 0.62:
        operation = noise.choice(["+", " + ", " plus ", " times ", " x ", "-", " minus ", "/", " divided by "])
        return noise.spell("(what is|calculate|)") + " " + noise.number() + operation + noise.number()
    return noise.spell(QUESTION_OPENINGS) + " " + noise.words(1, noise.choice([2, 5, 12]))


def question(noise: Noise) -> tuple[str, Fact]:
    """Returns a question as a person might type it."""
    text = known(noise)[0] if noise.chance(0.6) else unknown(noise).strip()
    fact = known_wordings().get(normalized(text), TOY)
    text = " ".join(word.removeprefix("*") if word.startswith("*") else mistyped(noise, word) for word in text.split())
    if noise.chance(0.2):
        text = text.replace("what is", noise.choice(["what's", "what's", "what’s", "whats"]))
    if noise.chance(0.25):
        text = noise.spell(LEAD_INS) + " " + (text[0].upper() + text[1:] if noise.chance(0.3) else text)
    if noise.chance(0.08):
        text += noise.choice([", please", " please", " again", ", Kimi", " exactly"])
    text = typed(noise, text, ["?"] * 8 + ["", "", "", ".", "!", "??", " ?", "?!"])
    return text + " " + noise.spell(TAILS) if noise.chance(0.06) else text, fact


def mistyped(noise: Noise, word: str) -> str:
    if len(word) < 3 or not word.isalpha() or not noise.chance(0.015):
        return word
    i = noise.randrange(len(word) - 1)
    return word[:i] + word[i + 1] + noise.choice([word[i], ""]) + word[i + 2 :]


def typed(noise: Noise, text: str, endings: list[str]) -> str:
    cases = [text[0].upper() + text[1:], text, text.lower(), text.upper(), text.title()]
    return noise.choices(cases, [62, 8, 18, 6, 6])[0] + noise.choice(endings)


def letter(noise: Noise, text: str) -> str:
    """Puts text, which may be empty, among a greeting, chatter and a sign-off."""
    blocks = [
        noise.greeting() if noise.chance(0.35) else "",
        noise.prose(noise.randint(1, 3)) if noise.chance(0.15) else "",
        text,
        noise.prose(noise.choice([1, 1, 1, 2, 3, 8])) if noise.chance(0.15) else "",
        noise.sign_off() if noise.chance(0.35) else "",
    ]
    return "".join(block + noise.choice(["\n\n"] * 4 + ["\n", " "]) for block in blocks if block).strip()


def body(noise: Noise, as_letter: bool) -> tuple[str, Fact]:
    draw = noise.random()
    if draw < 0.04:
        fact = noise.choice(PLEASANTRIES)
        return typed(noise, noise.spell(fact.wordings[0]), ["", "!", "."]), fact
    if draw < 0.10:
        text = noise.choice([noise.words(1, 3), noise.sentence(), noise.prose(3), noise.json()])
        return (text, TOY) if normalized(text) not in known_wordings() else body(noise, as_letter)
    text, fact = question(noise)
    return letter(noise, text) if as_letter else text, fact


def chat_message(noise: Noise) -> tuple[str, Fact]:
    text, fact = body(noise, as_letter=noise.chance(0.3))
    return text + "\n" if noise.chance(0.05) else text, fact


def mail(noise: Noise, first: bool) -> tuple[str, Fact]:
    """Returns a mail as the gateway words it. A question in the body wins over one in the subject."""
    if noise.chance(0.25 if first else 0.04):
        subject, fact = question(noise)
        text = noise.choice(["", "", "", letter(noise, ""), letter(noise, "See the subject.")])
    else:
        text, fact = body(noise, as_letter=noise.chance(0.7))
        subject = ""
        if noise.chance(0.9 if first else 0.15):
            subject = noise.spell("(Question|A question|Quick question|Hello|Hi|Test|Capital|Geography|Help)")
            if noise.chance(0.6):
                subject = noise.words(1, 5).capitalize()
            elif not fact.pleasantry and (fact is not TOY or "?" in text) and noise.chance(0.5):
                subject = question(noise)[0]
    head = [
        noise.today() if noise.chance(0.1) else "",
        "From: " + noise.author() if noise.chance(0.93) else "",
        f"{noise.choice(['To', 'Cc', 'Date', noise.word()])}: {noise.words(1, 4)}" if noise.chance(0.05) else "",
        "Subject: " + noise.choice([""] * 8 + ["Re: ", "[low] "]) + subject if subject else "",
    ]
    return ("\n".join(line for line in head if line) + "\n\n" + text).strip(), fact
