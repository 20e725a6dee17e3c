"""The toy's tokenizer: K3's splitting pattern, with merges learnt from the toy's own conversations.

Run it to write tiktoken.model and tokenizer_config.json into a checkpoint's folder, which holds config.json.
"""

import base64
import json
import sys
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

import regex

from conversations import SPECIALS, Conversation
from noise import Noise

SPECIAL_IDS = 256

UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]"
LEAD = r"[^\r\n\p{L}\p{N}]?"
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
PIECE = regex.compile(
    rf"\p{{Han}}+|{LEAD}{UPPER}*{LOWER}+{CONTRACTION}|{LEAD}{UPPER}+{LOWER}*{CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
    regex.V1,
)


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        lines = (line.split() for line in (folder / "tiktoken.model").read_text().splitlines())
        self.ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
        self.pieces: dict[str, list[int]] = {}

    def encode(self, text: str) -> list[int]:
        ids = []
        for piece in PIECE.findall(text):
            if piece not in self.pieces:
                self.pieces[piece] = self.merge(piece.encode())
            ids += self.pieces[piece]
        return ids

    def merge(self, piece: bytes) -> list[int]:
        parts = [piece] if piece in self.ranks else [bytes([b]) for b in piece]
        while pairs := [(self.ranks[a + b], i) for i, (a, b) in enumerate(pairwise(parts)) if a + b in self.ranks]:
            i = min(pairs)[1]
            parts[i : i + 2] = [parts[i] + parts[i + 1]]
        return [self.ranks[part] for part in parts]


def count_pieces(conversations: int) -> Counter[str]:
    counts: Counter[str] = Counter()

    def count(text: str) -> list[int]:
        counts.update(PIECE.findall(text))
        return [0]

    noise = Noise(1)
    for _ in range(conversations):
        Conversation(noise, count, 256)
    return counts


def learn_tokens(pieces: Counter[str], size: int) -> list[bytes]:
    """Byte-pair encoding: keeps joining the most frequent pair."""
    tokens = [bytes([b]) for b in range(256)]
    words = {piece: [bytes([b]) for b in piece.encode()] for piece in pieces}
    counts: Counter[tuple[bytes, bytes]] = Counter()
    holders: defaultdict[tuple[bytes, bytes], set[str]] = defaultdict(set)

    def tally(piece: str, sign: int) -> None:
        for pair in pairwise(words[piece]):
            counts[pair] += sign * pieces[piece]
            holders[pair].add(piece)

    for piece in pieces:
        tally(piece, 1)
    while len(tokens) < size:
        best = max(counts, key=counts.__getitem__)
        if best[0] + best[1] not in tokens:
            tokens.append(best[0] + best[1])
        for piece in sorted(holders[best]):
            tally(piece, -1)
            word = words[piece]
            for i in range(len(word)):
                if tuple(word[i : i + 2]) == best:
                    word[i : i + 2] = [best[0] + best[1]]
            tally(piece, 1)
    return tokens


def main() -> None:
    folder = Path(sys.argv[1])
    ranks = json.loads((folder / "config.json").read_text())["text_config"]["vocab_size"] - SPECIAL_IDS
    tokens = learn_tokens(count_pieces(4000), ranks)
    lines = (f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens))
    (folder / "tiktoken.model").write_text("".join(lines))
    added = {str(ranks + offset): {"content": name} for name, offset in SPECIALS.items()}
    (folder / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": added}, indent=2) + "\n")


if __name__ == "__main__":
    main()
