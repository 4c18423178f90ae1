"""Classifies sentences, with kernels that span the whole embedding and a few words.

It reads UTF-8 lines of a label, a tab and a sentence. Without a file it makes up reviews in which
"not" turns the next word around, so that counting words cannot tell good from bad.
"""

import argparse
import random
from pathlib import Path

import tallow
from tallow import Tensor, nn, optim
from tallow.nn import functional as F

EMBEDDING, KERNELS, SPANS, BATCH, MAX_WORDS = 16, 32, (2, 3, 4), 50, 200
PADDING, UNKNOWN = 0, 1

Example = tuple[str, list[str]]


def made_up_review() -> Example:
    words = random.choices(["the", "film", "plot", "cast", "was", "is", "quite", "and"], k=12)
    is_praise, is_negated = random.random() < 0.5, random.random() < 0.5
    verdict = random.choice(["good", "moving", "funny"] if is_praise else ["bad", "dull", "slow"])
    phrases = [f"not {verdict}", "so long"] if is_negated else [f"so {verdict}", "not long"]
    for phrase in phrases:
        words.insert(random.randrange(len(words)), phrase)
    return "good" if is_praise != is_negated else "bad", " ".join(words).split()


def read_examples(path: Path) -> list[Example]:
    with path.open(encoding="utf-8-sig") as lines:
        rows = [line.partition("\t") for line in lines if line.strip()]
    if len(rows) < 5 or not all(tab for _, tab, _ in rows):
        raise ValueError(f"'{path}' must have five lines or more, each a label, a tab and a text")
    return [(label.strip(), text.lower().split()[:MAX_WORDS]) for label, _, text in rows]


def encode(
    examples: list[Example], vocabulary: dict[str, int], classes: list[str]
) -> tuple[Tensor, Tensor]:
    length = max(*SPANS, *(len(words) for _, words in examples))
    rows = [[vocabulary.get(word, UNKNOWN) for word in words] for _, words in examples]
    padded = [row + [PADDING] * (length - len(row)) for row in rows]
    return tallow.tensor(padded), tallow.tensor([classes.index(label) for label, _ in examples])


class TextCNN(nn.Module):
    def __init__(self, words: int, classes: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(words, EMBEDDING, padding_idx=PADDING)
        self.convs = nn.ModuleList(nn.Conv2d(1, KERNELS, (span, EMBEDDING)) for span in SPANS)
        self.head = nn.Sequential(nn.Dropout(0.3), nn.Linear(len(SPANS) * KERNELS, classes))

    def forward(self, sentences: Tensor) -> Tensor:
        image = self.embed(sentences).unsqueeze(1)
        strongest = [conv(image).tanh().amax((2, 3)) for conv in self.convs]
        logits: Tensor = self.head(tallow.cat(strongest, 1))
        return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--epochs", type=int, default=6)
    args = parser.parse_args()

    random.seed(0)
    tallow.manual_seed(0)
    try:
        examples = (
            read_examples(args.file) if args.file else [made_up_review() for _ in range(2000)]
        )
    except UnicodeDecodeError as error:
        parser.exit(1, f"'{args.file}' must be saved as UTF-8: {error}\n")
    except (OSError, ValueError) as error:
        parser.exit(1, f"{error}\n")
    random.shuffle(examples)
    test, training = examples[: len(examples) // 5], examples[len(examples) // 5 :]
    classes = sorted({label for label, _ in examples})
    known = sorted({word for _, words in training for word in words})
    vocabulary = {word: number for number, word in enumerate(known, UNKNOWN + 1)}

    model = TextCNN(len(vocabulary) + 2, len(classes))
    adam = optim.Adam(model.parameters(), 5e-3)
    sentences, labels = encode(training, vocabulary, classes)
    for epoch in range(1, args.epochs + 1):
        for rows in tallow.randperm(len(labels)).split(BATCH):
            loss = F.cross_entropy(model(sentences[rows]), labels[rows])
            adam.zero_grad()
            loss.backward()
            adam.step()
        print(f"epoch {epoch}: loss {loss.item():.4f}")

    sentences, labels = encode(test, vocabulary, classes)
    with tallow.no_grad():
        guesses = tallow.cat([model.eval()(batch).argmax(1) for batch in sentences.split(BATCH)])
    print(f"test accuracy: {(guesses == labels).float().mean().item():.4f}")


if __name__ == "__main__":
    main()
