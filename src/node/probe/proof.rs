//! The bytes of a checked transfer.

use super::error::Result;
use crate::plan::probe::spec::{PROOF_BYTES, ProbeFailure};

/// Fresh bytes, so that nothing left from an earlier transfer can match.
pub fn pattern() -> Vec<u8> {
    let mut bytes = vec![0; PROOF_BYTES];
    fastrand::fill(&mut bytes);
    bytes
}

pub fn compare(sent: &[u8], returned: &[u8]) -> Result<()> {
    for (at, byte) in sent.iter().enumerate() {
        if returned.get(at) != Some(byte) {
            let reason = format!(
                "the data came back changed, from byte {at} of {}",
                sent.len()
            );
            return Err(ProbeFailure::Corrupted.because(reason));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_wrong_bit_or_a_short_answer_fails_the_comparison() {
        let sent = pattern();
        let mut returned = sent.clone();
        assert!(compare(&sent, &returned).is_ok());
        assert!(compare(&sent, &returned[..PROOF_BYTES - 1]).is_err());
        returned[9000] ^= 1;
        assert!(
            compare(&sent, &returned)
                .unwrap_err()
                .reason
                .contains("byte 9000")
        );
    }
}
