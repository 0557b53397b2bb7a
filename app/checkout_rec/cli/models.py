"""checkout-rec models: which trained version serves."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from checkout_rec.cli.output import JsonFlag, print_json, print_table
from checkout_rec.cli.store_access import with_store
from checkout_rec.clock import iso_time
from checkout_rec.errors import UserError

if TYPE_CHECKING:
    from checkout_rec.stores.model_store import ModelStore

commands = typer.Typer(help="List model versions and choose which serves.", no_args_is_help=True)
_HELD = "Training will not replace it until you run `checkout-rec models release`."


@commands.command("list")
def list_versions(as_json: JsonFlag = False) -> None:
    """Show the stored versions, newest first."""
    models = _model_store()
    current, held = models.current()
    rows = [_describe(models, version) for version in reversed(models.versions())]
    if as_json:
        print_json({"current": current, "held": held, "versions": rows})
    elif not rows:
        print("There is no model yet. Run `checkout-rec train`.")
    else:
        marks = {current: "current, held" if held else "current"}
        print_table(
            ["version", "", "trained", "receipts", "hit@1", "hit@10"],
            [[row["version"], marks.get(row["version"], ""), *_cells(row)] for row in rows],
        )
        print(
            "Rates are `blend`'s, from each version's last fresh training, on what were "
            "then the latest receipts, so they do not compare."
        )


@commands.command()
def use(
    version: str,
    hold: Annotated[bool, typer.Option("--hold", help="Keep training from replacing it.")] = False,
) -> None:
    """Make a version current, on running servers too."""
    from checkout_rec.models.saved import Model

    models = _model_store()
    Model.from_bundle(version, *models.load(version))
    models.use(version, hold=hold)
    print(f"{version} is current. {_HELD if hold else 'The next training may replace it.'}")


@commands.command()
def rollback() -> None:
    """Go back to the version that was current before, and hold it."""
    print(f"{_model_store().rollback()} is current. {_HELD}")


@commands.command()
def release() -> None:
    """End a hold, so that training replaces the current version again."""
    _model_store().release()
    print("The next training may replace the current version.")


@commands.command()
def prune(
    keep: Annotated[int, typer.Option(min=1, help="How many versions to keep.")] = 5,
    as_json: JsonFlag = False,
) -> None:
    """Delete old versions, but never the current one or one in a running experiment."""
    from checkout_rec.service.experiments.definitions import versions_on_trial

    on_trial = with_store(lambda store, _: versions_on_trial(store))
    deleted = _model_store().prune(keep, in_use=on_trial)
    if as_json:
        print_json({"deleted": deleted})
    else:
        print(f"Deleted {', '.join(deleted) or 'nothing'}.")


def _model_store() -> ModelStore:
    from checkout_rec.settings import Settings
    from checkout_rec.stores.model_store import ModelStore

    return ModelStore(Settings())


def _describe(models: ModelStore, version: str) -> dict[str, Any]:
    try:
        manifest = models.manifest(version)
    except UserError as error:
        return {"version": version, "problem": str(error)}
    facts = ("receipts", "items", "customers", "validation")
    trained = iso_time(manifest.get("trained_at_ms", 0))
    return {"version": version, "trained": trained} | {name: manifest.get(name) for name in facts}


def _cells(row: dict[str, Any]) -> list[str]:
    if "problem" in row:
        return [row["problem"]]
    scores = (row["validation"] or {}).get("blend", {})
    hits = [f"{scores[name]:.3f}" if name in scores else "" for name in ("hit@1", "hit@10")]
    return [row["trained"], f"{row['receipts'] or 0:,}", *hits]
