//! No damage to a file makes a reader panic or invent a figure.

use proptest::prelude::*;

use super::*;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), cases: 3000, ..Default::default() })]

    #[test]
    fn a_file_cut_short_is_refused_or_gives_its_true_figures_or_a_further_warning(
        name in prop::sample::select(&READABLE[..]),
        cut: prop::sample::Index,
    ) {
        let text = fixture(name);
        let whole = read(&text);
        let Ok(part) = parse(&text[..cut.index(text.len())], Choice::default()) else { return Ok(()) };
        let is_warned = part.caveats.iter().any(|caveat| caveat.0 == "imported" && !whole.caveats.contains(caveat));
        for one in part.series {
            let original = whole.series.iter().find(|other| (other.metric, other.verb, other.bytes) == (one.metric, one.verb, one.bytes));
            let is_true = original.is_some_and(|original| (one.rounds[0] / original.rounds[0] - 1.0).abs() < 0.01);
            prop_assert!(is_true || is_warned, "{one:?}");
        }
    }

    #[test]
    fn damage_never_panics_or_yields_an_impossible_figure(
        name in prop::sample::select(&READABLE[..]),
        at: prop::sample::Index,
        lost in 0..12usize,
        junk in "(NaN|inf|-|e99|\\]|\\[|\\{|\\}|#|\n| |0|99999999999999999999|\\PC){0,3}",
    ) {
        let text = fixture(name);
        let at = at.index(text.len());
        match parse(&[&text[..at], &junk, &text[text.len().min(at + lost)..]].concat(), Choice::default()) {
            Ok(import) => prop_assert!(import.series.iter().all(|one| one.rounds[0].is_finite() && one.rounds[0] > 0.0)),
            Err(refusal) => prop_assert!(refusal.to_string().ends_with(['.', '?']) && refusal.to_string().len() < 400),
        }
    }
}
