"""checkout-rec doctor"""

from typing import TYPE_CHECKING, Any

import typer

from checkout_rec.cli.output import JsonFlag, print_json, printable
from checkout_rec.cli.store_access import with_store

if TYPE_CHECKING:
    from checkout_rec.settings import Settings
    from checkout_rec.stores.store import Store

_WHEN_WELL = {
    "data": "Receipts are stored, and the newest is recent.",
    "model": "A model is current.",
    "requests": "Tills asked {requests:,} times in the last day.",
    "items": "Requests with an unknown item: {requests_with_unknown_items:,}.",
    "stores": "Every store that asks has receipts.",
    "sales": "Requests that named no sale: {requests_without_receipt_id:,}.",
    "receipts": "Sales with a receipt: {receipts:,}. Waiting for one: {sales_without_receipt:,}, "
    "of which {sales_overdue:,} for over ten minutes today.",
}


def doctor(as_json: JsonFlag = False) -> None:
    """Check that tills' recent requests have known items, known stores and matching receipts.

    The exit status is 1 if something needs fixing, except with --json, whose `ok` says so.
    """
    found = with_store(_examine)
    problems = found.pop("problems")
    checks = [
        {
            "check": name,
            "ok": name not in problems,
            "message": problems.get(name) or well.format_map(found),
        }
        for name, well in _WHEN_WELL.items()
        if found["requests"] or name in ("data", "model", "requests")
    ]
    if as_json:
        print_json({"ok": not problems, "checks": checks, **found})
        return
    for check in checks:
        print(
            f"{'ok ' if check['ok'] else 'FIX'}  {check['check']:<9} {printable(check['message'])}"
        )
    raise typer.Exit(1 if problems else 0)


async def _examine(store: Store, settings: Settings) -> dict[str, Any]:
    from checkout_rec.service.attribution.summary import summarise_activity
    from checkout_rec.service.observability.health import staleness_warning
    from checkout_rec.service.sync.starts import appraiser_for
    from checkout_rec.stores.model_store import ModelStore

    get_appraiser = appraiser_for(store, settings)
    found = (await summarise_activity(store, settings, get_appraiser, 24))["wiring"]
    problems, newest_ms = found["problems"], (await get_appraiser()).live.newest_receipt_ms
    if not newest_ms:
        problems["data"] = f"The shop in {settings.home} has no receipts. Import an export."
    elif stale := staleness_warning(newest_ms):
        problems["data"] = stale
    if not ModelStore(settings).current().version:
        problems["model"] = (
            "There is no model, so tills get best sellers. Run `checkout-rec train`."
        )
    if not found["requests"]:
        problems["requests"] = (
            "No till has asked for an offer in the last day. Check their address and key, and that "
            "this command has the service's CHECKOUT_REC_HOME and CHECKOUT_REC_REDIS_URL."
        )
    return found
