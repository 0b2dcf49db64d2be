//! Reads what iperf3 prints with `--json` or `--json-stream`.

use serde_json::{Deserializer, Value};

use super::totals::{self, PACED, Totals};
use crate::compare::import::line::Line;
use crate::compare::import::numbers::{number, size};
use crate::compare::import::refusal::{Flaw, Refusal};
use crate::compare::import::trial::{Trial, Trials};
use crate::fabric::Transport;

pub fn prints(line: &Line) -> bool {
    line.text.contains("\"test_start\":")
        || line.text.replace(' ', "").contains("\"version\":\"iperf3")
}

pub fn read(lines: &[Line]) -> Result<Vec<Trial>, Refusal> {
    if !lines.iter().any(prints) {
        return Ok(Vec::new());
    }
    let mut trials = Trials::default();
    let mut streamed_start = Value::Null;
    let mut failure = None;
    for (line, mut document) in documents(lines)? {
        let error = if document["event"] == "error" {
            &document["data"]
        } else {
            &document["error"]
        };
        if failure.is_none()
            && let Some(error) = error.as_str()
        {
            failure = Some(line.refuse(Flaw::Failed(error.into())));
        }
        let read = match document["event"].as_str() {
            Some("start") => {
                streamed_start = document["data"].take();
                Ok(())
            }
            Some("end") => test(&streamed_start, &document["data"], &mut trials),
            _ => test(&document["start"], &document["end"], &mut trials),
        };
        read.map_err(|flaw| line.refuse(flaw))?;
    }
    let trials = trials.finish();
    // A server's log ends in an error when the server is stopped, whatever its tests gave.
    match failure {
        Some(failure) if trials.is_empty() => Err(failure),
        _ => Ok(trials),
    }
}

/// Each JSON object that starts a line, with that line.
fn documents(lines: &[Line]) -> Result<Vec<(&Line, Value)>, Refusal> {
    let texts: Vec<&str> = lines.iter().map(|line| line.text.as_str()).collect();
    let text = texts.join("\n");
    let mut documents = Vec::new();
    let mut offset = 0;
    let mut read_up_to = 0;
    for line in lines {
        if offset >= read_up_to && line.text.starts_with('{') {
            let mut values = Deserializer::from_str(&text[offset..]).into_iter();
            let Some(Ok(document)) = values.next() else {
                return Err(line.refuse(Flaw::Json));
            };
            documents.push((line, document));
            read_up_to = offset + values.byte_offset();
        }
        offset += line.text.len() + 1;
    }
    Ok(documents)
}

fn test(start: &Value, end: &Value, trials: &mut Trials) -> Result<(), Flaw> {
    let settings = &start["test_start"];
    let Some(protocol) = settings["protocol"].as_str() else {
        return Ok(());
    };
    trials.begin(Some(Transport::Tcp));
    if protocol != "TCP" {
        trials.leave_out(&format!("iperf3 over {protocol}"));
        return Ok(());
    }
    let connection = &start["connected"][0];
    if let Some(local) = connection["local_host"].as_str()
        && let Some(remote) = connection["remote_host"].as_str()
    {
        totals::set_addresses(trials, local, remote);
    }
    if let Some(streams) = settings["num_streams"].as_u64() {
        trials.set("streams", streams);
    }
    totals::set_direction(trials, settings["reverse"] == 1);
    if settings["target_bitrate"]
        .as_f64()
        .is_some_and(|rate| rate > 0.0)
    {
        trials.caveat(PACED);
    }
    let mut directions = vec![direction(end, "")?];
    if end.get("sum_sent_bidir_reverse").is_some() {
        directions.push(direction(end, "_bidir_reverse")?);
    } else if has_streams_both_ways(end) {
        // Older versions have no names for the other direction's totals, and only the streams show that it ran.
        return Err(Flaw::Missing(
            "the total of the other direction, which this iperf3 has only in its text,",
        ));
    }
    totals::add(trials, size(&settings["blksize"].to_string())?, &directions);
    Ok(())
}

/// The totals of the direction whose names end in `suffix`.
fn direction(end: &Value, suffix: &str) -> Result<Totals, Flaw> {
    Ok(Totals {
        sent: gbps(&end[format!("sum_sent{suffix}")])?,
        received: gbps(&end[format!("sum_received{suffix}")])?,
    })
}

fn gbps(total: &Value) -> Result<f64, Flaw> {
    match &total["bits_per_second"] {
        Value::Null => Ok(0.0),
        rate => Ok(number(&rate.to_string())? / 1e9),
    }
}

fn has_streams_both_ways(end: &Value) -> bool {
    let Some(streams) = end["streams"].as_array() else {
        return false;
    };
    let is_sender: Vec<bool> = streams
        .iter()
        .filter_map(|stream| stream["sender"]["sender"].as_bool())
        .collect();
    is_sender.contains(&true) && is_sender.contains(&false)
}
