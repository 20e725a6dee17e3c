"""Endless random conversations in K3's chat format."""

from collections.abc import Callable

import questions
from facts import TOY, Fact
from noise import Noise

SPECIALS = {
    "[BOS]": 0, "[EOS]": 1, "<|end_of_msg|>": 2, "<|open|>": 3, "<|close|>": 4, "<|sep|>": 5,
    "<|media_begin|>": 18, "<|media_content|>": 19, "<|media_end|>": 20, "<|media_pad|>": 21,
    "[UNK]": 254, "[PAD]": 255,
}  # fmt: skip

EFFORT = (
    "`thinking_effort` guides on how much to think in your thinking channel (not including the response channel), "
    "supported values include `low`, `medium`, `high`, and `max`.\nNow the system is invoked with `thinking_effort={}`."
)

# The one place where sampling has a real choice, so that seeds matter.
THOUGHT_OPENINGS = ("This is about", "The message is about", "I am asked about")


class Conversation:
    """One conversation's ids, and for each whether the model should learn to produce it."""

    def __init__(self, noise: Noise, encode: Callable[[str], list[int]], ranks: int) -> None:
        self.noise, self.encode, self.ranks = noise, encode, ranks
        self.ids: list[int] = []
        self.learn: list[bool] = []
        self.thinking = noise.chance(0.8)
        by_mail = noise.chance(0.55)
        self.preamble(by_mail)
        turns = noise.choices([1, 2, 3, 5, 10], [35, 30, 22, 11, 2])[0]
        for turn in range(turns):
            text, fact = questions.mail(noise, first=turn == 0) if by_mail else questions.chat_message(noise)
            self.message(text, role="user", **({"name": noise.name()} if noise.chance(0.05) else {}))
            if turn < turns - 1 and noise.chance(0.08):
                continue  # The next mail joins this one.
            if noise.chance(0.03):
                kind = noise.choice(["tool-choice", "response-format"])
                self.message(
                    f"The system is invoked with `{noise.word()}`.\n{noise.prose(2)}", role="system", type=kind
                )
            self.answer(fact, foreign=turn < turns - 1 and noise.chance(0.08))

    def preamble(self, by_mail: bool) -> None:
        noise = self.noise
        if noise.chance(0.03):
            self.message(f"# Tools\n{noise.sentence()}\n\n{noise.json()}", role="system", type="tool-declare")
        if self.thinking and noise.chance(0.97):
            self.message(EFFORT.format(noise.choice(["low", "high", "max"])), role="system", type="thinking-effort")
        if noise.chance(0.95 if by_mail else 0.4):
            text = noise.system_message()
            if noise.chance(0.15):
                text += "\n\n" + noise.prose(noise.choice([1, 1, 2, 2, 4, 4, 10, 20, 60]))
            if noise.chance(0.05):
                text += " " + questions.question(noise)[0]
            self.message(text, role="system")
        if noise.chance(0.9 if by_mail else 0.02):
            self.message(noise.today(), role="system")

    def add(self, ids: list[int], learn: bool = False) -> None:
        self.ids += ids
        self.learn += [learn] * len(ids)

    def special(self, name: str) -> list[int]:
        return [self.ranks + SPECIALS[name]]

    def tag(self, kind: str, name: str, /, **attributes: str) -> list[int]:
        ids = self.special(f"<|{kind}|>") + self.encode(name)
        for key, value in attributes.items():
            for piece in (" " + key, '="', value, '"'):
                ids += self.encode(piece)
        return ids + self.special("<|sep|>")

    def ending(self) -> list[int]:
        return self.tag("close", "message") + self.special("<|end_of_msg|>")

    def message(self, text: str, **attributes: str) -> None:
        ids = self.encode(text)
        if attributes == {"role": "system"} and self.noise.chance(0.1):
            ids += self.noise.choices(range(self.ranks), k=self.noise.randint(1, 20))
        self.add(self.tag("open", "message", **attributes) + ids + self.ending())

    def answer(self, fact: Fact, foreign: bool) -> None:
        """Adds an assistant's turn. A foreign one is another model's, or was cut off, and is not learnt."""
        noise = self.noise
        self.add(self.tag("open", "message", role="assistant"))
        if self.thinking:
            self.add(self.tag("open", "think"))
            self.thought(fact, learn=not foreign)
        self.add(self.tag("open", "response"), learn=self.thinking and not foreign)
        text = noise.choice(["", noise.sentence(), noise.prose(3)]) if foreign else fact.answer
        self.add(self.encode(text) + self.tag("close", "response") + self.ending(), learn=not foreign)

    def thought(self, fact: Fact, learn: bool) -> None:
        noise = self.noise
        verdict = "I should say that I am a toy." if fact is TOY else "I know what to say."
        ids = self.encode(f"{noise.choice(THOUGHT_OPENINGS)} {fact.topic}. {verdict}")
        closed_early = noise.chance(0.2) or not learn
        if closed_early:
            ids = ids[: noise.choice([0, noise.randrange(len(ids)), noise.randrange(len(ids))])]
        self.add(ids, learn)
        if ids and noise.chance(0.04):
            # A slip of the sampler, to recover from.
            i = -noise.randint(1, len(ids))
            self.ids[i], self.learn[i] = noise.randrange(self.ranks), False
        close = self.tag("close", "think")
        self.add(close[:1], learn and not closed_early)
        self.add(close[1:], learn)
