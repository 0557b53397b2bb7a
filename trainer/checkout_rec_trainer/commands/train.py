"""checkout-rec train, trainer and compile."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated

import typer

from checkout_rec.cli.output import JsonFlag, counted, print_json, printable
from checkout_rec.errors import UserError
from checkout_rec_trainer.fitting.ctransrec.options import Objective, Options, Predictor
from checkout_rec_trainer.measures import print_measures

_DEFAULT = Options()
Seed = Annotated[int, typer.Option(min=0, max=2**31 - 1)]
Threads = Annotated[int, typer.Option(min=1, max=1024, help="With 1, a seed repeats exactly.")]


def train(
    predictor: Annotated[Predictor, typer.Option(help="CTransRec's form.")] = _DEFAULT.predictor,
    objective: Annotated[Objective, typer.Option(help="Its loss.")] = _DEFAULT.objective,
    k: Annotated[int, typer.Option("--k", min=2, max=512, help="Its dimensions.")] = _DEFAULT.k,
    epochs: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Default: 12, fewer on a huge history.")
    ] = _DEFAULT.epochs,
    seed: Seed = _DEFAULT.seed,
    threads: Threads = _DEFAULT.threads,
    keep: Annotated[int, typer.Option(min=1, help="How many model versions to keep.")] = 10,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start from nothing, not from the live model.")
    ] = False,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Share the work out on a Ray cluster.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train on every stored receipt, validate, and publish a model version."""
    from checkout_rec.engine.earnings.margins import margins_sentence
    from checkout_rec.service.observability.health import staleness_warning
    from checkout_rec.settings import Settings
    from checkout_rec_trainer.archive.shop import open_shop
    from checkout_rec_trainer.fitting import pipeline

    options = Options(
        k=k, epochs=epochs, seed=seed, threads=threads, predictor=predictor, objective=objective
    )
    usage = None
    with ExitStack() as stack:
        shop = stack.enter_context(open_shop(Settings()))
        if ray:
            from checkout_rec_trainer.ray_cluster import ray_cluster

            usage = stack.enter_context(ray_cluster(ray))
            options = replace(options, threads=1)  # a task has one CPU
        outcome = pipeline.train(shop, options, keep=keep, is_fresh=fresh)
    facts = {name: value for name, value in outcome.manifest.items() if name != "scalars"}
    if as_json:
        state = {"version": outcome.version, "current": outcome.is_current}
        found = {"screening": outcome.screening, "margins": outcome.margins, "ray": usage}
        print_json(state | facts | {"verdict": outcome.verdict} | found)
    else:
        sizes = (counted(facts[f"{noun}s"], noun) for noun in ("receipt", "item", "customer"))
        print("Trained on {}, {} and {}.".format(*sizes))
        if facts["continued_from"]:
            print(f"It went on from model {facts['continued_from']}.")
        else:
            print(f"It started afresh, as {facts['afresh_because']}.")
        if usage:
            print(f"Ray ran {counted(usage.tasks, 'task')}, in {usage.task_seconds:,.0f} s of CPU.")
        if stale := staleness_warning(facts["newest_ms"]):
            print(stale)
        if isinstance(facts["ctrec"], str):
            print(f"No repurchase model (CTRec): {facts['ctrec']}")
        for sentence in outcome.screening.sentences():
            print(printable(sentence))
        if facts["validation"]:
            when = " at the last fresh training" * bool(facts["continued_from"])
            print(f"\nValidation{when}, with one item of each of the latest receipts hidden:")
            print_measures(facts["validation"])
        else:
            print("Not validated: that takes 200 receipts, some with two items or more.")
        print(f"\n{margins_sentence(outcome.margins)}")
        if outcome.passed:
            state_now = "is now current" if outcome.is_current else "is stored but not current"
            print(f"Model {outcome.version} {state_now}. {outcome.verdict}")
    if not outcome.passed:
        raise UserError(
            f"Model {outcome.version} is clearly worse than the live one, which stays current. "
            f"{outcome.verdict} Check the latest imports, or overrule this with "
            f"`checkout-rec models use {outcome.version}`."
        )


def trainer(
    threads: Annotated[int | None, typer.Option(min=1, max=1024, help="For each training.")] = None,
) -> None:
    """Train nightly and run the dashboard's imports, for a service that does not do so itself."""
    from checkout_rec.api.server import pause, start_logging, stopped_by_signals
    from checkout_rec.service.tasks.runner import running_tasks
    from checkout_rec.settings import Settings

    settings = Settings()
    start_logging()
    with stopped_by_signals() as stop, running_tasks(settings, settings.as_environment(), threads):
        print(f"The trainer is running. Nightly training: {settings.train_at}.", flush=True)
        while pause(stop):
            pass


def compile_kernels() -> None:
    """Compile the numeric code now, so that the first import, training and start are quick."""
    from checkout_rec_trainer.compiling import compile_all

    compile_all()
