"""Classifies sentences, with kernels that span the whole embedding and a few words.

It reads a UTF-8 table of labels and sentences, separated by tabs, commas or semicolons, in either
order and with or without a title row. Without a file it makes up reviews in which "not" turns the
next word around, so that counting words cannot tell good from bad.
"""

import argparse
import csv
import random
from pathlib import Path

import tallow
from tallow import Tensor, nn, optim
from tallow.nn import functional as F

EMBEDDING, KERNELS, SPANS, BATCH, MAX_WORDS = 16, 32, (2, 3, 4), 50, 200
PADDING, UNKNOWN = 0, 1
LABEL_TITLES = {"label", "labels", "class", "category", "sentiment", "target"}
TEXT_TITLES = {"text", "sentence", "review", "message", "content"}

Example = tuple[str, list[str]]


def made_up_review() -> Example:
    words = random.choices(["the", "film", "plot", "cast", "was", "is", "quite", "and"], k=12)
    is_praise, is_negated = random.random() < 0.5, random.random() < 0.5
    verdict = random.choice(["good", "moving", "funny"] if is_praise else ["bad", "dull", "slow"])
    phrases = [f"not {verdict}", "so long"] if is_negated else [f"so {verdict}", "not long"]
    for phrase in phrases:
        words.insert(random.randrange(len(words)), phrase)
    return "good" if is_praise != is_negated else "bad", " ".join(words).split()


def read_rows(path: Path) -> list[list[str]]:
    """Rows that all have as many fields as the first."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(file)
    first = next((line for line in lines if line.strip()), "")
    # A sentence may hold the other separators, so the first that splits all rows alike wins.
    faults = []
    for separator in (each for each in "\t,;" if each in first):
        # Tab-separated files often leave a sentence's own quotes as they are.
        for quote in ['"', None] if separator == "\t" else ['"']:
            reader = csv.reader(lines, delimiter=separator, quotechar=quote, strict=True)
            rows: list[list[str]] = []
            try:
                for row in (row for row in reader if "".join(row).strip()):
                    rows.append(row)
                    if len(row) < 2 or len(row) != len(rows[0]):
                        needed = max(len(rows[0]), 2)
                        raise csv.Error(f"it has {len(row)} fields, but needs {needed}")
            except csv.Error as error:
                faults.append((reader.line_num, f"with {separator!r} between fields, {error}"))
            else:
                return rows
    if not faults:
        raise ValueError("its first line needs a label and a text, with a tab, comma or semicolon")
    raise ValueError("cannot read line {}: {}".format(*max(faults)))


def find_columns(rows: list[list[str]]) -> tuple[int, int, bool]:
    """Where the labels and the texts are, and whether the first row holds titles."""
    titles = [field.strip().lower() for field in rows[0]]
    columns = [[field.strip() for field in column] for column in zip(*rows[1:], strict=True)]
    places = range(len(columns))
    named_labels = [i for i in places if titles[i] in LABEL_TITLES]
    label = min(
        named_labels or places, key=lambda i: (len(set(columns[i])), sum(map(len, columns[i])))
    )
    named_texts = [i for i in places if titles[i] in TEXT_TITLES and i != label]
    if len(columns) > 2 and not named_labels:
        raise ValueError(f"it has {len(columns)} columns, so one needs the title 'label'")
    others = [i for i in places if i != label]
    text = max(named_texts or others, key=lambda i: sum(map(len, columns[i])))
    # Any other title is a word above the texts, beside a label that no other row has.
    is_title = rows[0][label].strip() not in columns[label]
    return label, text, is_title and bool(named_labels or len(titles[text].split()) < 3)


def read_examples(path: Path) -> list[Example]:
    rows = read_rows(path)
    label, text, has_titles = find_columns(rows) if len(rows) > 1 else (0, 1, False)
    examples = [(row[label].strip(), row[text].lower().split()[:MAX_WORDS]) for row in rows]
    examples = examples[has_titles:]
    if len(examples) < 5:
        raise ValueError(f"it has {len(examples)} examples, but needs five or more")
    if unlabelled := [words for name, words in examples if not name]:
        raise ValueError(f"the text {' '.join(unlabelled[0])[:40]!r} has no label")
    if len({name for name, _ in examples}) == len(examples):
        raise ValueError("no column holds labels: every row has another value in each")
    return examples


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
    except OSError as error:
        parser.exit(1, f"{error}\n")
    except ValueError as error:
        parser.exit(1, f"'{args.file}': {error}\n")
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
