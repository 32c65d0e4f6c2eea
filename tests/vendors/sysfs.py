"""The files that Linux shows of AMD's and Intel's GPUs, in the shape of real ones."""

_KFD = "sys/class/kfd/kfd/topology/nodes"
_CPU = "cpu_cores_count 16\nsimd_count 0\ngfx_target_version 0\nvendor_id 0\ndevice_id 0\n"
RX_7900, RX_6600, RAPHAEL, MI210 = (
    ("744c", 110000),
    ("73ff", 100302),
    ("164e", 100306),
    ("740f", 90010),
)


class Tree:
    def __init__(self, root):
        self.root, self.cards = root, 0

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def card(self, vendor, device, module, *, bus=None, kind="0x030000"):
        """Gives its render node's number."""
        self.cards += 1
        minor, folder = (
            127 + self.cards,
            f"sys/bus/pci/devices/0000:{bus or f'{0x60 + self.cards:x}:00.0'}",
        )
        for name, value in {
            "vendor": f"0x{vendor}",
            "device": f"0x{device}",
            "class": kind,
        }.items():
            self.write(f"{folder}/{name}", f"{value}\n")
        if module:
            (self.root / folder / "driver").symlink_to(self.write(f"sys/drivers/{module}"))
            self.write(f"{folder}/drm/renderD{minor}/dev")
            self.write(f"dev/dri/renderD{minor}")
        return minor

    def amd(self, device, target, kind="0x030000"):
        minor = self.card("1002", device, "amdgpu", kind=kind)
        values = {
            "cpu_cores_count": 0,
            "simd_count": 192,
            "wave_front_size": 32,
            "gfx_target_version": target,
            "vendor_id": 0x1002,
            "device_id": int(device, 16),
            "location_id": 0x60 + self.cards << 8,
            "domain": 0,
            "drm_render_minor": minor,
            "local_mem_size": 0,
            "unique_id": 0xABC0 + self.cards,
        }
        self.write(f"{_KFD}/0/properties", _CPU)
        self.write(
            f"{_KFD}/{self.cards}/properties", "".join(f"{k} {v}\n" for k, v in values.items())
        )
        self.write("dev/kfd")
        return self
