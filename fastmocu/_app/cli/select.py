"""``fastmocu select``."""

import argparse

import fastmocu
from fastmocu._app.cli.command import Command, open_array, path, positive, seed
from fastmocu._app.cli.messages import print_warning, printing_warnings

_ARBITRARY = "the pick is arbitrary"  # the library's warnings of this use the same words


def add_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("probs", type=path, metavar="FILE.npy", help="probabilities, [N, S, C] or [N, S]")
    option("--criterion", default="wmocu", metavar="NAME", help="default: %(default)s")
    option("--batch-size", type=positive, default=1, metavar="N", help="how many to pick")
    option(
        "--exclude", type=int, nargs="+", action="extend", metavar="I", help="positions not to pick"
    )
    option("--weights", type=path, metavar="FILE.npy", help="the samples' weights, [S]")
    option("--targets", type=path, metavar="FILE.npy", help="what to predict; by default the pool")
    option("--seed", type=seed, metavar="N", help="makes random choices repeatable")


def run(args: argparse.Namespace) -> int:
    with printing_warnings() as printed:
        pick = fastmocu.select(
            open_array(args.probs),
            args.criterion,
            batch_size=args.batch_size,
            exclude=args.exclude,
            weights=open_array(args.weights),
            targets=open_array(args.targets),
            seed=args.seed,
        )
    for index, score in zip(pick.indices, pick.scores, strict=True):
        print(f"{index}\t{score:.9g}")
    if pick.stuck and not any(_ARBITRARY in text for text in printed):
        print_warning(f"no candidate shows a gain; {_ARBITRARY}")
    return 0


SELECT = Command(
    "select", "Print the position and score of the candidates to label next.", add_options, run
)
