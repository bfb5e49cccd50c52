"""Benchmarks print their tables as the docs hold them."""


def print_markdown(title, headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    print(f"### {title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n")
