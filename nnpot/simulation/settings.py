"""What a simulation is asked to do. Its folder stores these fields by name."""

from __future__ import annotations

from dataclasses import dataclass, replace

from nnpot.errors import InputError, check_choice, check_range
from nnpot.reading.source import Reading

ENSEMBLES = ("nve", "nvt", "npt")
FORMATS = ("dcd", "xtc", "extxyz")
LIGAND_FIELDS = ("auto", "mmff", "openff")
AMBER = (".prmtop", ".parm7", ".prm7")
MOST_FRAMES = 1000
"""Unless the interval is given."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """docs/dynamics.md explains each. `settled` replaces a None that stands for a default."""

    duration_ps: float = 10.0
    ensemble: str | None = None
    engine: str = "openmm"
    temperature_k: float = 300.0
    pressure_bar: float = 1.0
    timestep_fs: float = 1.0
    friction_per_ps: float = 1.0
    hydrogen_mass: float | None = None
    seed: int = 0
    save_every_fs: float | None = None
    format: str = "dcd"
    minimise: bool | None = None
    equilibrate_ps: float | None = None

    solvate: bool = False
    protein: str | None = None
    system: str | None = None
    padding_angstrom: float = 12.0
    ligand_field: str = "auto"
    select: str | None = None
    record: str | None = None
    charge: int | None = None
    top: str | None = None
    template: str | None = None
    elements: dict[str, str] | None = None

    def __post_init__(self) -> None:
        check_range("time step", self.timestep_fs, 0.01, 4, "fs")
        check_range("duration", self.duration_ps, self.timestep_fs / 1000, 1e7, "ps")
        check_range("temperature", self.temperature_k, 1, 5000, "K")
        check_range("pressure", self.pressure_bar, 0, 1e6, "bar")
        check_range("friction", self.friction_per_ps, 0.001, 1e4, "/ps")
        check_range("seed", self.seed, 0, 2**31)
        check_range("padding", self.padding_angstrom, 10, 50, "Å")
        if self.hydrogen_mass is not None:
            check_range("hydrogen mass", self.hydrogen_mass, 1, 4, "u")
        if self.equilibrate_ps is not None:
            check_range("equilibration", self.equilibrate_ps, 0, 1e6, "ps")
        if self.save_every_fs is not None:
            longest = max(1000 * self.duration_ps * (1 + 1e-9), self.timestep_fs)
            check_range("interval of frames", self.save_every_fs, self.timestep_fs, longest, "fs")
        check_choice("ensemble", self.ensemble or "nvt", ENSEMBLES)
        check_choice("format", self.format, FORMATS)
        check_choice("ligand field", self.ligand_field, LIGAND_FIELDS)
        if self.system is not None and self.builds_box:
            raise InputError("A ready system has its surroundings. Leave out solvate and protein.")
        if (self.top or "").lower().endswith(AMBER) and not (self.select or self.has_classical):
            raise InputError(f"To use the force field in {self.top}, give it as the system.")
        if self.pressure_bar != Settings.pressure_bar and not (
            self.ensemble == "npt" or self.builds_box
        ):
            raise InputError("A pressure needs a barostat. Choose the ensemble npt.")
        usual = Settings.padding_angstrom, Settings.ligand_field
        if (self.padding_angstrom, self.ligand_field) != usual and not self.builds_box:
            raise InputError("The padding and the ligand field are for added water. Add solvate.")

    @property
    def reading(self) -> Reading:
        """How the input is read."""
        return Reading(
            top=self.top,
            select=self.select,
            charge=self.charge,
            template=self.template,
            elements=self.elements or {},
        )

    @property
    def builds_box(self) -> bool:
        """Whether the molecule is put in classical water."""
        return self.solvate or self.protein is not None

    @property
    def has_classical(self) -> bool:
        """Whether a force field describes some of the atoms."""
        return self.builds_box or self.system is not None

    def steps(self, picoseconds: float | None) -> int:
        """The nearest whole number of them."""
        return round(1000 * (picoseconds or 0.0) / self.timestep_fs)

    @property
    def stride(self) -> int:
        """Steps between two frames."""
        if self.save_every_fs is not None:
            return self.steps(self.save_every_fs / 1000)
        n_steps, usual = self.steps(self.duration_ps), self.steps(0.1)
        return min(n_steps, usual * -(-n_steps // (MOST_FRAMES * usual)))

    def settled(self, *, periodic: bool) -> Settings:
        """With the defaults that depend on the input."""
        # A cell as given may be a minimum, which would leave NVE at half the temperature.
        longest = 10.0 if self.has_classical else 1.0 * (periodic and self.ensemble == "nve")
        usual = {
            "ensemble": "npt" if self.builds_box else "nvt",
            "minimise": self.has_classical or not periodic,
            "equilibrate_ps": min(longest, self.duration_ps),
            "save_every_fs": self.stride * self.timestep_fs,
        }
        unset = {name: value for name, value in usual.items() if getattr(self, name) is None}
        return replace(self, **unset)  # type: ignore[arg-type]
