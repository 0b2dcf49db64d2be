//! Finds access control services in a bridge's configuration space (Linux's `pci_regs.h`).

const EXTENDED_START: usize = 0x100;
const EXTENDED_END: usize = 0x1000;
const ACS: u32 = 0x0d;
const CONTROL_OFFSET: usize = 6;
/// Request redirect, completion redirect and egress control: each takes peer traffic off the direct way.
const REDIRECTS: u8 = 0x04 | 0x08 | 0x20;

/// Whether the bridge redirects peer traffic. `None` if `config` does not show, as when it was
/// read without privilege and stops at 64 bytes.
pub fn redirects(config: &[u8]) -> Option<bool> {
    let mut at = EXTENDED_START;
    // The bound ends a list that loops.
    for _ in 0..EXTENDED_END / 4 {
        let header = u32::from_le_bytes(config.get(at..at + 4)?.try_into().ok()?);
        if header == u32::MAX {
            return None;
        }
        if header & 0xffff == ACS {
            return Some(config.get(at + CONTROL_OFFSET)? & REDIRECTS != 0);
        }
        at = (header >> 20) as usize & !3;
        if at < EXTENDED_START {
            return Some(false);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::redirects;

    /// Error reporting at 0x100, leading to `second` at 0x140.
    fn config(second: u32, control: u8) -> Vec<u8> {
        let mut config = vec![0; 4096];
        config[0x100..0x104].copy_from_slice(&0x1401_0001_u32.to_le_bytes());
        config[0x140..0x144].copy_from_slice(&second.to_le_bytes());
        config[0x146] = control;
        config
    }

    #[test]
    fn only_the_redirect_bits_of_an_acs_capability_count() {
        assert_eq!(redirects(&config(0x0001_000d, 0x1d)), Some(true));
        assert_eq!(redirects(&config(0x0001_000d, 0x01)), Some(false));
        assert_eq!(redirects(&config(0x0001_0003, 0x1d)), Some(false));
    }

    #[test]
    fn a_short_dead_or_looping_space_is_unknown() {
        assert_eq!(redirects(&config(0x0001_000d, 0x1d)[..64]), None);
        assert_eq!(redirects(&[0xff; 4096]), None);
        assert_eq!(redirects(&config(0x1001_0003, 0)), None);
    }
}
