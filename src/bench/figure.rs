//! Finds a job's own figure in its output.

use regex_lite::{Regex, RegexBuilder};

use crate::units::shortened;

pub fn pattern(text: &str) -> Result<Regex, String> {
    let mut builder = RegexBuilder::new(text);
    let built = builder.multi_line(true).crlf(true).build();
    let pattern = built.map_err(|error| error.to_string())?;
    if pattern.captures_len() < 2 {
        return Err("put brackets round the figure, as in 'Loop time of ([0-9.]+)'".into());
    }
    Ok(pattern)
}

/// The last match on the first node that has one. `outputs` are in the order of the ranks.
pub fn find(pattern: &Regex, outputs: &[String]) -> Result<f64, String> {
    let mut matches = outputs.iter();
    let found = matches.find_map(|output| pattern.captures_iter(output).last()?.get(1));
    let Some(found) = found else {
        return Err("--figure matches nothing in the end of its output".into());
    };
    // Fortran writes a double's exponent with a D.
    match found.as_str().trim().replace(['D', 'd'], "e").parse() {
        Ok(figure) if (1e-12..=1e12).contains(&figure) => Ok(figure),
        _ => Err(format!(
            "--figure found \"{}\", which is no number above zero",
            shortened(found.as_str(), 40)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str, outputs: &[&str]) -> Result<f64, String> {
        let outputs: Vec<String> = outputs.iter().map(|it| it.to_string()).collect();
        find(&pattern(text).unwrap(), &outputs)
    }

    #[test]
    fn the_last_match_of_the_first_node_that_has_one_is_the_figure() {
        let outputs = ["nothing", "took 1.5\r\ntook 2.5\r\n", "took 9\n"];
        assert_eq!(found("^took (.*)$", &outputs), Ok(2.5));
        assert_eq!(found("T=(.*)", &["T= 1.25D+01"]), Ok(12.5));
    }

    #[test]
    fn what_is_no_figure_is_named() {
        for output in [
            "took 0",
            "took -1",
            "took nan",
            "took inf",
            "took 1,5",
            "took 0:01:05",
        ] {
            let error = found("took (.*)", &[output]).unwrap_err();
            assert!(error.contains(&output[5..]), "{error}");
        }
        assert!(found("took (.*)", &[""]).unwrap_err().contains("nothing"));
        assert!(pattern("took .*").unwrap_err().contains("brackets"));
    }
}
