//! A JSON Schema of the file, for editors. It has the usual spellings; the reader takes more.

use serde_json::{Value, json};

use crate::fabric::{MAX_MTU, MAX_NODES, MIN_MTU};

fn map(about: &str, properties: Value) -> Value {
    json!({"description": about, "type": "object", "properties": properties, "additionalProperties": false})
}

fn text(about: &str) -> Value {
    json!({"description": about, "type": ["string", "number"]})
}

fn word(about: &str, words: Value) -> Value {
    json!({"description": about, "enum": words})
}

fn number(about: &str, least: u32, most: u32) -> Value {
    json!({"description": about, "type": "integer", "minimum": least, "maximum": most})
}

fn flag(about: &str) -> Value {
    json!({"description": about, "type": "boolean"})
}

fn port() -> Value {
    let device = text("An interface name, a MAC address or a PCI address");
    let keys = json!({"device": device, "address": text("As 192.168.100.1/24")});
    let function = json!({"anyOf": [device, map("A port with its own address", keys)]});
    json!({"anyOf": [function, {"description": "One function for each rail", "type": "array", "items": function}]})
}

fn roce() -> Value {
    let mode = word(
        "Flow control; off means TCP only",
        json!(["lossy", "pause", "lossless", "off", false]),
    );
    let keys = json!({
        "mode": mode,
        "version": word("v1 is for ConnectX-3, and cannot cross a router", json!(["v1", "v2", 1, 2])),
        "priority": number("The 802.1p priority", 0, 7),
        "dscp": number("The DSCP of RoCE packets", 0, 63),
        "trust": word("What gives a packet its priority", json!(["pcp", "dscp"])),
        "ecn": flag("Slow down on congestion marks"),
        "pfc": flag("Priority flow control at RoCE's priority"),
        "pause": flag("Pause frames for the whole port"),
        "share": number("The percentage of a congested link that ETS keeps for RoCE", 1, 99),
        "dcbx": word("Who decides PFC and ETS", json!(["host", "firmware"])),
        "cnp_dscp": number("The DSCP of congestion notifications", 0, 63),
        "cnp_priority": number("The priority of congestion notifications", 0, 7),
        "soft": flag("Make Soft-RoCE devices on the ports"),
    });
    json!({"anyOf": [mode, map("RoCE settings; single keys override the mode", keys)]})
}

fn nodes() -> Value {
    let keys = json!({
        "name": text("Defaults to the host"),
        "host": text("[user@]host, as ssh knows it"),
        "id": number("Decides the derived addresses; defaults to the position", 1, 254),
        "address": text("The node address, for TCP and hostfiles"),
        "west": port(), "east": port(), "uplink": port(),
    });
    let node = json!({"anyOf": [text("An ssh host"), map("A node", keys)]});
    json!({"description": "In cable order, unless `cables` lists the cables", "type": "array", "minItems": 2, "maxItems": MAX_NODES, "items": node})
}

fn cables() -> Value {
    let port = text("NODE:PORT, with the port by name, MAC address or PCI address");
    let end = json!({"anyOf": [port, map("An end with its own address", json!({"port": port, "address": text("As 192.168.100.1/24")}))]});
    let ends = json!({"description": "Two ends share a cable, and more a switch", "type": "array", "minItems": 2, "items": end});
    let keys = json!({
        "ends": ends,
        "switch": flag("There is a switch between the two ends"),
        "mtu": number("Of these ports", MIN_MTU, MAX_MTU),
        "roce": word("These ports carry TCP only", json!(["off", false])),
    });
    json!({"description": "The cables of a mesh", "type": "array", "items": {"anyOf": [ends, map("A cable with settings of its own", keys)]}})
}

fn expect() -> Value {
    let keys = json!({"speed": text("As 25G"), "neighbour_latency": text("As 3us"), "bandwidth": text("As 22G")});
    let mut expect = map("Limits outside which the fabric fails", keys);
    expect["patternProperties"] = json!({"^neighbor_latency$": text("As 3us")});
    expect
}

pub fn schema() -> Value {
    let ssh = json!({"user": text("The login name"), "config": text("An ssh config file, relative to this file")});
    let keys = json!({
        "version": number("The format's version", 1, 1),
        "name": text("A label"),
        "layout": word("How the nodes are cabled", json!(["ring", "chain", "switch", "mesh"])),
        "transit": word("Who passes a neighbour's traffic on", json!(["firmware", "tc", "routed", "relay"])),
        "subnet": text("The IPv4 network from which addresses are derived"),
        "mtu": number("Of every port", MIN_MTU, MAX_MTU),
        "fec": word("Forward error correction", json!(["auto", "off", "rs", "baser", "llrs", false])),
        "devlink": {
            "description": "devlink parameters for every port",
            "type": "object",
            "additionalProperties": {"type": ["string", "integer", "boolean"]},
        },
        "ssh": map("How to reach the nodes", ssh),
        "ports": map("Every node's default ports", json!({"west": port(), "east": port(), "uplink": port()})),
        "roce": roce(),
        "expect": expect(),
        "firewall": word("Whether each node's firewall is to trust its fabric ports", json!(["leave", "open"])),
        "heal": word("Who routes round a fault: hopring heal, or the nodes by themselves", json!(["manual", "nodes"])),
        "nodes": nodes(),
        "cables": cables(),
    });
    let mut schema = map("A hopring topology", keys);
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    schema["required"] = json!(["nodes"]);
    let on_a_switch =
        json!({"properties": {"layout": {"const": "switch"}}, "required": ["layout"]});
    schema["if"] = json!({"anyOf": [on_a_switch, {"required": ["cables"]}]});
    schema["else"] = json!({"required": ["transit"]});
    schema
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::path::Path;

    /// The keys that the reader lists when it meets an unknown one where `$` is.
    fn known(file: &str) -> BTreeSet<String> {
        let refusal = crate::fabric::file::parse(
            &file.replace('$', "zzzzzzzzzzzzzzzzzzzzzzzzzzzz: 1"),
            Path::new("t"),
        )
        .unwrap_err()
        .message;
        refusal
            .split_once("the keys here are ")
            .expect(&refusal)
            .1
            .trim_end_matches('.')
            .split(", ")
            .map(Into::into)
            .collect()
    }

    #[test]
    fn the_schema_has_exactly_the_keys_that_the_reader_knows() {
        let head = "layout: switch\nnodes: [a, b]\n";
        for (pointer, file) in [
            ("", format!("{head}$")),
            ("/properties/ssh", format!("{head}ssh: {{$}}")),
            ("/properties/ports", format!("{head}ports: {{$}}")),
            ("/properties/expect", format!("{head}expect: {{$}}")),
            ("/properties/roce/anyOf/1", format!("{head}roce: {{$}}")),
            (
                "/properties/nodes/items/anyOf/1",
                "layout: switch\nnodes: [{$}, b]".into(),
            ),
            (
                "/properties/cables/items/anyOf/1",
                "nodes: [a, b]\ncables: [{$}]".into(),
            ),
            (
                "/properties/cables/items/anyOf/0/items/anyOf/1",
                "nodes: [a, b]\ncables: [[{port: a:x, $}, b:x]]".into(),
            ),
        ] {
            let keys = super::schema().pointer(pointer).unwrap()["properties"]
                .as_object()
                .unwrap()
                .keys()
                .cloned()
                .collect();
            assert_eq!(known(&file), keys, "{pointer}");
        }
    }
}
