"""The simulator. It owns the network, the clocks, the disks and all randomness, and knows no pack by name."""
