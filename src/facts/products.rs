//! The names of common cards and GPUs, which a node's `pci.ids` may lack and a report has no other source for.

/// The numbers of ConnectX-4 and later are as in the kernel's `mlx5_core_pci_table`.
const MODELS: [(u16, u16, &str); 23] = [
    (0x15b3, 0x1003, "ConnectX-3"),
    (0x15b3, 0x1007, "ConnectX-3 Pro"),
    (0x15b3, 0x1013, "ConnectX-4"),
    (0x15b3, 0x1015, "ConnectX-4 Lx"),
    (0x15b3, 0x1017, "ConnectX-5"),
    (0x15b3, 0x1019, "ConnectX-5 Ex"),
    (0x15b3, 0x101b, "ConnectX-6"),
    (0x15b3, 0x101d, "ConnectX-6 Dx"),
    (0x15b3, 0x101f, "ConnectX-6 Lx"),
    (0x15b3, 0x1021, "ConnectX-7"),
    (0x15b3, 0x1023, "ConnectX-8"),
    (0x15b3, 0xa2d6, "BlueField-2"),
    (0x15b3, 0xa2dc, "BlueField-3"),
    (0x10de, 0x1b06, "GeForce GTX 1080 Ti"),
    (0x10de, 0x1e07, "GeForce RTX 2080 Ti"),
    (0x10de, 0x2203, "GeForce RTX 3090 Ti"),
    (0x10de, 0x2204, "GeForce RTX 3090"),
    (0x10de, 0x2206, "GeForce RTX 3080"),
    (0x10de, 0x2684, "GeForce RTX 4090"),
    (0x10de, 0x2704, "GeForce RTX 4080"),
    (0x10de, 0x2b85, "GeForce RTX 5090"),
    (0x10de, 0x2c02, "GeForce RTX 5080"),
    (0x10de, 0x2e12, "GB10"),
];

/// From the PCI vendor and device numbers.
pub fn name(id: (u16, u16)) -> Option<&'static str> {
    MODELS
        .iter()
        .find(|(vendor, device, _)| (*vendor, *device) == id)
        .map(|(_, _, name)| *name)
}
