"""What nvidia-smi prints in place of GPUs, in lower case, and what it means."""

from envfit.model.machine import NO_DEVICES, DriverState

MISMATCH = "The driver's libraries and kernel module differ in version; a reboot usually fixes it."
NOT_LOADED = "NVIDIA's kernel module is not loaded."

FAILURES: dict[str, tuple[DriverState, str]] = {
    "driver/library version mismatch": ("broken", MISMATCH),
    "communicate with the nvidia driver": ("missing", NOT_LOADED),
    "nvml: driver not loaded": ("missing", NOT_LOADED),
    "find libnvidia-ml.so": ("missing", "The driver's library libnvidia-ml.so is missing."),
    "failed to initialize nvml": ("broken", "nvidia-smi could not reach the driver."),
    "unable to determine the device handle": ("broken", "The driver has lost touch with a GPU."),
    "no devices were found": ("broken", NO_DEVICES),
}
