"""Tasks that were written after the audit's checks were frozen, on three bases that its development never used.

`finding` is the id that must come first. Where it is None the task is sound, and must get no `problem`.
"""

from benchmarks.audit_tasks.grid import Warehouse
from benchmarks.audit_tasks.prices import Trader
from benchmarks.audit_tasks.thermostat import Room

BASES = {"grid": Warehouse, "thermostat": Room, "price series": Trader}
