"""The windows and list prices of hosted models, from the `genai-prices` package. It uses no network."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from .messages import Usage
from .providers import BUILT_IN
from .requests import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider


@dataclass(frozen=True)
class Listed:
    provider: "Provider"
    model: "ModelInfo"

    @property
    def price(self) -> Price | None:
        """The lowest tier, at this time of day."""
        prices = self.model.get_prices(datetime.now(UTC))
        rates = {name: _base(getattr(prices, f"{name}_mtok")) for name in Price.model_fields}
        return None if rates["input"] is None or rates["output"] is None else Price.model_validate(rates)

    def cost(self, usage: Usage) -> float:
        """Of one request that ends now. Its size chooses the tier."""
        import genai_prices

        counts = genai_prices.Usage(
            input_tokens=usage.total_tokens - usage.output_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )
        return float(self.model.calc_price(counts, self.provider).total_price)


@lru_cache(maxsize=4096)
def look_up(provider: str, base_url: str, model: str) -> Listed | None:
    """By the endpoint's address. Behind a gateway, by the built-in provider or by the model's maker.

    The first call takes a few tenths of a second, which a server that cannot be in the catalogue is spared.
    """
    model = model.removeprefix("models/")  # As Gemini lists its models.
    sellers = [
        name
        for name, route in BUILT_IN.items()
        if route.key_env and (name == provider or model.startswith(route.model_prefixes))
    ]
    ways = [(None, base_url)] * base_url.startswith("https://") + [(name, None) for name in sellers]
    for seller, url in ways:
        from genai_prices.data_snapshot import get_snapshot

        try:
            return Listed(*get_snapshot().find_provider_model(model, None, seller, url))
        except LookupError:
            continue
    return None


def _base(rate: Any) -> float | None:
    return None if rate is None else float(getattr(rate, "base", rate))
