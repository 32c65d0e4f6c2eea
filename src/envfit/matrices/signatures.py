"""Every error that the matrices know, as a signature."""

from functools import cache

from envfit.matrices import Matrix
from envfit.matrices.tables.signatures import SIGNATURE, SYMPTOM, Signature, Symptom
from envfit.model.versions import Pin

# A symptom names its own cause, and so outranks the general words that are part of it.
_RANK = 9


@cache
def signatures(matrix: Matrix) -> dict[str, Signature]:
    symptoms = (
        _signature(f"symptom-{n}", row, matrix) for n, row in enumerate(matrix.rows(SYMPTOM))
    )
    return {row.id: row for row in (*filter(None, symptoms), *matrix.rows(SIGNATURE))}


def _signature(id_: str, row: Symptom, matrix: Matrix) -> Signature | None:
    known = Signature(id_, row.phrases, ("dependency-drift",), _RANK, "", row.source)
    if row.pin:
        pin = Pin.parse(row.pin)
        summary = f"The code needs {pin}, and another release of {pin.name} is installed."
        own = pin.name if pin.name in matrix.frameworks else None
        return known._replace(summary=summary, pip=(row.pin,), framework=own)
    fault = next((one for one in matrix.faults(row.framework) if one.id == row.fault), None)
    return fault and known._replace(
        causes=(fault.cause,),
        summary=f"{matrix.framework(fault.framework).title} has a known fault. {fault.summary}",
        framework=fault.framework,
        fault=fault.id,
    )
