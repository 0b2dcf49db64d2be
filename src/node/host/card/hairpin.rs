//! The number of hairpin queues that mlx5 starts with. The kernel does not say which value is in effect.

use super::devlink::Instance;
use super::ethtool;

pub const QUEUES: &str = "hairpin_num_queues";
/// A queue for each such share of the port's fastest mode (`mlx5_devlink_hairpin_params_init_values`).
const MBPS_PER_QUEUE: u32 = 50_000;

/// `None` if that is not known to be what the driver runs with.
pub fn queues_in_effect(instance: &Instance, port: &str) -> Option<u32> {
    if instance.reloads()? > 0 {
        return None;
    }
    Some(first_queues(&ethtool::supported_modes(port).ok()?))
}

/// The modes are named as `200000baseCR4/Full`.
fn first_queues(modes: &[String]) -> u32 {
    let speeds = modes
        .iter()
        .filter_map(|mode| mode.split_once("base")?.0.parse::<u32>().ok());
    speeds.fold(MBPS_PER_QUEUE, u32::max) / MBPS_PER_QUEUE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_driver_starts_with_a_queue_for_each_50g_of_the_fastest_mode() {
        let queues = |fastest: &str| {
            first_queues(&["Autoneg", fastest, "1000baseKX/Full"].map(String::from))
        };
        assert_eq!(
            [
                "25000baseCR/Full",
                "100000baseCR4/Full",
                "200000baseCR2/Full"
            ]
            .map(queues),
            [1, 2, 4]
        );
    }
}
