"""The engine as a worker would have it now, for commands that answer without the service."""

from checkout_rec.engine.engine import Engine
from checkout_rec.errors import UserError
from checkout_rec.models.saved import Model
from checkout_rec.service.attribution.reading import read_estimates
from checkout_rec.service.sync.config_cache import NO_CHECKPOINT, ConfigCache
from checkout_rec.service.sync.live_engine import LiveEngine, Start
from checkout_rec_trainer.archive.derived import current_live
from checkout_rec_trainer.archive.shop import Shop


def engine_of(shop: Shop, *, may_allow_restricted: bool = True) -> Engine:
    version = shop.models.current().version
    if version is None:
        raise UserError("There is no model yet. Run `checkout-rec train`.")
    model = Model.from_bundle(version, *shop.models.load(version))
    config = ConfigCache(shop.store)
    shop.run(config.refresh())
    constraints = config.constraints
    if constraints.rules and not may_allow_restricted:
        constraints.rules.rules.allow_restricted = False
    start = Start(current_live(shop).snapshot(), NO_CHECKPOINT)
    engine = shop.run(LiveEngine.build(shop.store, model, start, constraints)).engine
    if learned := shop.run(read_estimates(shop.store, shop.settings)):
        engine.appraiser.use(learned[1])
    return engine
