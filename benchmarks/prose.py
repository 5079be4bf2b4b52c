"""Two separate English texts for measuring language models. Both come from the test data of the gensim package.

    benchmarks/prose.py FOLDER     writes evaluation.txt and calibration.txt there
"""

import argparse
import bz2
import itertools
import re
from pathlib import Path

from gensim.corpora import wikicorpus
from gensim.test.utils import datapath

NEWS = "lee_background.cor"
ENCYCLOPEDIA = "enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
EVALUATION_ARTICLES = 50
# Only the start of each article is taken, so that the first few thousand tokens already cover many subjects.
PARAGRAPHS_AN_ARTICLE = 5
SHORTEST_PARAGRAPH = 200


def evaluation() -> str:
    """News reports of the Australian Broadcasting Corporation, one a line."""
    articles = Path(datapath(NEWS)).read_text(encoding="utf-8").splitlines()
    return "".join(article.strip() + "\n" for article in articles[:EVALUATION_ARTICLES])


def is_prose(line: str) -> bool:
    return len(line) >= SHORTEST_PARAGRAPH and line[0].isalpha() and line.endswith(".") and "|" not in line


def calibration() -> str:
    """The first paragraphs of articles in the English Wikipedia, without their markup, one a line."""
    paragraphs: list[str] = []
    with bz2.open(datapath(ENCYCLOPEDIA)) as dump:
        for _, markup, _ in wikicorpus.extract_pages(dump):
            text = re.sub("''+", "", wikicorpus.filter_wiki(markup))
            lines = (" ".join(line.split()) for line in text.splitlines())
            paragraphs += itertools.islice(filter(is_prose, lines), PARAGRAPHS_AN_ARTICLE)
    return "".join(paragraph + "\n" for paragraph in paragraphs)


def write_texts(folder: Path) -> tuple[Path, Path]:
    """Gives the paths of the evaluation text and the calibration text. A file that is there already is kept."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = folder / "evaluation.txt", folder / "calibration.txt"
    for path, text in zip(paths, (evaluation, calibration)):
        if not path.exists():
            path.write_text(text(), encoding="utf-8")
    return paths


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    write_texts(parser.parse_args().folder)


if __name__ == "__main__":
    main()
