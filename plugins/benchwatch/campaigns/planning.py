"""From recipes to runs that are ready to launch."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import dataclass

from benchwatch.clusters.programs import MissingProgramError
from benchwatch.model.errors import InputError, explain
from benchwatch.model.run import Request
from benchwatch.model.site import Site
from benchwatch.recipes.drafts import Draft
from benchwatch.recipes.resolve import resolve
from benchwatch.steps.prepare import Prepared, prepare


@dataclass(frozen=True)
class Order:
    draft: Draft
    request: Request
    image: str | None = None
    repeat: int = 0
    launchable: bool = True


def plan_each(orders: Sequence[Order], site: Site) -> list[Prepared | InputError]:
    """One outcome for each order, so that a bad recipe fails alone. Charts are rendered side by side."""

    async def plan_all() -> list[Prepared | InputError]:
        slots = asyncio.Semaphore(min(8, os.cpu_count() or 1))

        async def plan_one(order: Order) -> Prepared | InputError:
            async with slots:
                return await _plan(order, site)

        return await asyncio.gather(*map(plan_one, orders))

    return asyncio.run(plan_all())


async def _plan(order: Order, site: Site) -> Prepared | InputError:
    try:
        run = resolve(order.draft, site, order.request, order.image, order.repeat)
    except InputError as error:
        return error
    except Exception as error:
        return InputError(f"{order.draft.file}: {explain(error)}")
    try:
        return await prepare(run, launchable=order.launchable)
    except MissingProgramError as error:
        return error
    except Exception as error:
        return InputError(f"{order.draft.file}: {explain(error)}")
