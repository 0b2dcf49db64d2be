//! Judges one cable from what has been observed of it.

use crate::facts::fact::Fact;
use crate::plan::probe::spec::BEACONS;
use crate::record::run::DataLoss;

/// One lost frame could be a busy host's doing.
const LOST_BEACONS_TOLERATED: u16 = 1;
/// From this share of frames lost, TCP hardly gets anywhere.
const HEAVY_LOSS: f64 = 0.1;

/// All that is known of one cable.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    pub link: Link,
    /// One of its ports is cabled to another port than the file says.
    pub miscabled: bool,
    /// The node at one of its ends cannot be used, so only that node's kernel can answer.
    pub has_absent_end: bool,
    pub beacons: Fact<Beacons>,
    /// Whether an ARP request across it was answered.
    pub arp: Fact<bool>,
    pub probe: Fact<Probe>,
    /// The ports' counters show that a burst from each end reached the other.
    pub counted: bool,
    /// A port counted more damaged frames than a sound cable has.
    pub corrupts: bool,
    /// The full-size frames that a gentle stream lost, if they are more than a sound cable loses.
    pub data_loss: Option<DataLoss>,
    /// It comes and goes.
    pub flaps: bool,
}

/// The worst that the ports at a cable's ends say of themselves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    #[default]
    NoFault,
    PortDown,
    NoCarrier,
    /// A node has no device for the port that the file names.
    PortMissing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Beacons {
    pub crossed_both_ways: bool,
    /// The number lost, not counting a direction in which none arrived.
    pub lost: u16,
}

/// How a connection across the cable fared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Passed,
    LargeFramesLost,
    Unanswered,
    /// It failed in a way that says nothing of the cable, such as for want of a route.
    Inconclusive,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Sound,
    /// Frames cross it, but not all of them.
    Impaired(Impairment),
    Dead(Fault),
    /// Too little could be asked to tell.
    Unknown,
}

/// The mildest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Impairment {
    Lossy,
    Flapping,
    VeryLossy,
    DropsLargeFrames,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The cable that the file describes is not there.
    Miscabled,
    PortDown,
    PortMissing,
    NoCarrier,
    /// There is carrier, but frames do not cross both ways.
    Silent,
}

/// A way to learn more about a cable. The checks are made in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    Beacons,
    Arp,
    Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    Is(Health),
    Needs(Check),
}

/// The cable's health, or the check that could still change it.
pub fn judge(observed: &Observed) -> Judgement {
    if let Some(fault) = visible_fault(observed) {
        return Judgement::Is(Health::Dead(fault));
    }
    if let Some(check) = missing_check(observed) {
        return Judgement::Needs(check);
    }
    Judgement::Is(health(observed))
}

/// The cable's health if no further check is made.
pub fn health(observed: &Observed) -> Health {
    if let Some(fault) = visible_fault(observed) {
        return Health::Dead(fault);
    }
    if observed.beacons.seen().is_none() && observed.arp.seen().is_none() {
        return health_without_frames(observed);
    }
    if !carries_frames(observed) {
        return Health::Dead(Fault::Silent);
    }
    match impairment(observed) {
        Some(impairment) => Health::Impaired(impairment),
        None => Health::Sound,
    }
}

/// The health of a cable across which neither beacons nor ARP were sent, as only root can send them.
fn health_without_frames(observed: &Observed) -> Health {
    if observed.link == Link::PortMissing {
        return Health::Dead(Fault::PortMissing);
    }
    if observed.corrupts {
        return Health::Impaired(Impairment::Lossy);
    }
    // A firewall can fail a probe too, so the probe has the last word only where beacons cannot.
    if observed.beacons == Fact::NotAsked {
        return Health::Unknown;
    }
    match observed.probe.seen() {
        Some(Probe::Unanswered) => Health::Dead(Fault::Silent),
        Some(Probe::LargeFramesLost) => Health::Impaired(Impairment::DropsLargeFrames),
        // A probe passes over a lossy cable too.
        Some(Probe::Passed | Probe::Inconclusive) | None => Health::Unknown,
    }
}

/// A fault that no frame has to be sent to confirm.
fn visible_fault(observed: &Observed) -> Option<Fault> {
    if observed.miscabled {
        return Some(Fault::Miscabled);
    }
    match observed.link {
        Link::PortDown => Some(Fault::PortDown),
        Link::NoCarrier => Some(Fault::NoCarrier),
        // A device that has only been renamed still answers ARP.
        Link::PortMissing | Link::NoFault => None,
    }
}

fn missing_check(observed: &Observed) -> Option<Check> {
    if observed.has_absent_end {
        return match observed.arp {
            Fact::NotAsked => Some(Check::Arp),
            Fact::Seen(_) | Fact::Failed(_) => None,
        };
    }
    if observed.beacons == Fact::NotAsked {
        return Some(Check::Beacons);
    }
    // Beacons are small, so they cross a cable that drops whatever is large.
    // And a switch or a card's firmware may keep them to itself.
    if observed.probe == Fact::NotAsked {
        return Some(Check::Probe);
    }
    None
}

/// Whether anything is known to have crossed in both directions.
fn carries_frames(observed: &Observed) -> bool {
    let beacons = observed.beacons.seen();
    beacons.is_some_and(|beacons| beacons.crossed_both_ways)
        || observed.arp == Fact::Seen(true)
        || observed.counted
        || observed.probe == Fact::Seen(Probe::Passed)
        || observed.probe == Fact::Seen(Probe::LargeFramesLost)
}

fn impairment(observed: &Observed) -> Option<Impairment> {
    let lost = observed.beacons.seen().map_or(0, |beacons| beacons.lost);
    let is_lossy =
        lost > LOST_BEACONS_TOLERATED || observed.corrupts || observed.data_loss.is_some();
    let drops_large_frames = observed.probe == Fact::Seen(Probe::LargeFramesLost);
    if is_lossy {
        let of_beacons = f64::from(lost) / f64::from(2 * BEACONS);
        let of_data = observed.data_loss.map_or(0.0, DataLoss::share);
        if drops_large_frames || of_beacons.max(of_data) >= HEAVY_LOSS {
            return Some(Impairment::VeryLossy);
        }
        return Some(Impairment::Lossy);
    }
    if drops_large_frames {
        return Some(Impairment::DropsLargeFrames);
    }
    if observed.flaps {
        return Some(Impairment::Flapping);
    }
    None
}

impl Health {
    pub fn is_dead(self) -> bool {
        matches!(self, Self::Dead(_))
    }

    /// Whether any frames are known to cross it.
    pub fn shows_life(self) -> bool {
        matches!(self, Self::Sound | Self::Impaired(_))
    }

    /// Whether a connection across it should work, if slowly.
    pub fn is_usable(self) -> bool {
        matches!(self, Self::Sound | Self::Impaired(Impairment::Lossy))
    }

    /// Whether a port at one of its ends has no carrier, as is so of one that is set down.
    pub fn lacks_carrier(self) -> bool {
        matches!(self, Self::Dead(Fault::NoCarrier | Fault::PortDown))
    }
}

#[cfg(test)]
mod tests {
    use super::Judgement::{Is, Needs};
    use super::*;

    fn beacons(crossed_both_ways: bool, lost: u16) -> Fact<Beacons> {
        Fact::Seen(Beacons {
            crossed_both_ways,
            lost,
        })
    }

    fn observed(words: &str) -> Observed {
        let mut observed = Observed::default();
        for word in words.split_whitespace() {
            match word {
                "port-down" => observed.link = Link::PortDown,
                "no-carrier" => observed.link = Link::NoCarrier,
                "port-missing" => observed.link = Link::PortMissing,
                "miscabled" => observed.miscabled = true,
                "absent" => observed.has_absent_end = true,
                "beacons" => observed.beacons = beacons(true, 0),
                "lost-1" => observed.beacons = beacons(true, 1),
                "lost-2" => observed.beacons = beacons(true, 2),
                "lost-40" => observed.beacons = beacons(true, 40),
                "data-lost-3" => {
                    observed.data_loss = Some(DataLoss {
                        lost: 3,
                        packets: 100,
                    })
                }
                "data-lost-10" => {
                    observed.data_loss = Some(DataLoss {
                        lost: 10,
                        packets: 100,
                    })
                }
                "no-beacons" => observed.beacons = beacons(false, 0),
                "beacons-failed" => observed.beacons = Fact::Failed("no socket".into()),
                "arp" => observed.arp = Fact::Seen(true),
                "no-arp" => observed.arp = Fact::Seen(false),
                "arp-failed" => observed.arp = Fact::Failed("no socket".into()),
                "passed" => observed.probe = Fact::Seen(Probe::Passed),
                "large-lost" => observed.probe = Fact::Seen(Probe::LargeFramesLost),
                "unanswered" => observed.probe = Fact::Seen(Probe::Unanswered),
                "inconclusive" => observed.probe = Fact::Seen(Probe::Inconclusive),
                "counted" => observed.counted = true,
                "corrupts" => observed.corrupts = true,
                "flaps" => observed.flaps = true,
                other => panic!("no such observation: {other}"),
            }
        }
        observed
    }

    #[test]
    fn each_set_of_observations_gives_a_state_or_the_check_that_is_still_needed() {
        let sound = Is(Health::Sound);
        let silent = Is(Health::Dead(Fault::Silent));
        let unknown = Is(Health::Unknown);
        let lossy = Is(Health::Impaired(Impairment::Lossy));
        let very_lossy = Is(Health::Impaired(Impairment::VeryLossy));
        let drops_large = Is(Health::Impaired(Impairment::DropsLargeFrames));
        let flapping = Is(Health::Impaired(Impairment::Flapping));
        let missing = Is(Health::Dead(Fault::PortMissing));
        let table = [
            ("", Needs(Check::Beacons)),
            ("passed", Needs(Check::Beacons)),
            ("unanswered", Needs(Check::Beacons)),
            ("beacons", Needs(Check::Probe)),
            ("beacons-failed passed corrupts", lossy),
            ("no-beacons", Needs(Check::Probe)),
            ("absent", Needs(Check::Arp)),
            ("absent port-missing", Needs(Check::Arp)),
            ("port-down", Is(Health::Dead(Fault::PortDown))),
            ("no-carrier absent", Is(Health::Dead(Fault::NoCarrier))),
            ("no-carrier beacons", Is(Health::Dead(Fault::NoCarrier))),
            ("miscabled passed", Is(Health::Dead(Fault::Miscabled))),
            ("beacons passed", sound),
            ("lost-1 passed", sound),
            // A firewall drops TCP, or the ports have no addresses.
            ("beacons unanswered", sound),
            ("beacons inconclusive", sound),
            // Firmware keeps the beacons from the host.
            ("no-beacons passed", sound),
            ("no-beacons counted inconclusive", sound),
            ("no-beacons unanswered", silent),
            ("no-beacons inconclusive", silent),
            ("no-beacons unanswered corrupts", silent),
            ("lost-2 passed", lossy),
            ("lost-2 large-lost", very_lossy),
            ("lost-40 passed", very_lossy),
            ("beacons passed data-lost-3", lossy),
            ("no-beacons passed data-lost-10", very_lossy),
            ("beacons passed corrupts", lossy),
            ("beacons large-lost", drops_large),
            ("no-beacons large-lost", drops_large),
            ("beacons passed flaps", flapping),
            ("absent arp", sound),
            ("absent no-arp", silent),
            ("absent port-missing arp", sound),
            ("absent port-missing arp-failed", missing),
            ("absent arp-failed", unknown),
            // The agents do not run as root.
            ("beacons-failed", Needs(Check::Probe)),
            ("beacons-failed passed", unknown),
            ("beacons-failed inconclusive", unknown),
            ("beacons-failed unanswered", silent),
            ("beacons-failed large-lost", drops_large),
        ];
        for (words, expected) in table {
            assert_eq!(judge(&observed(words)), expected, "{words}");
        }
    }

    #[test]
    fn a_cable_is_never_sound_for_want_of_a_check() {
        for words in ["", "passed", "unanswered", "absent", "counted"] {
            assert_eq!(health(&observed(words)), Health::Unknown, "{words}");
        }
        let silent = Health::Dead(Fault::Silent);
        assert_eq!(health(&observed("no-beacons")), silent);
    }
}
