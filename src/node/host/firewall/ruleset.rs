//! Follows a new TCP connection to a port that nothing names through the rules that `iptables -S` prints.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::plan::firewall::Traffic;
use crate::plan::flows::Flow;

/// The comment on the rules that hopring adds.
pub const MARK: &str = "hopring";
pub const DOCKER_USER: &str = "DOCKER-USER";
/// The kernel refuses loops, and nftables any nesting deeper than 16.
const MAX_JUMPS: usize = 16;

/// The lines of `iptables -S`, each as its words.
pub struct Ruleset(Vec<Vec<String>>);

impl Ruleset {
    pub fn parse(text: &str) -> Self {
        Self(
            text.lines()
                .filter_map(shlex::split)
                .filter(|words| words.len() >= 2)
                .collect(),
        )
    }

    pub fn has_chain(&self, name: &str) -> bool {
        self.lines("-N", name).next().is_some()
    }

    /// Whether forwarded packets pass the chain that Docker keeps for other people's rules.
    pub fn has_dockers_chain(&self) -> bool {
        self.lines("-A", "FORWARD")
            .any(|rule| rule == ["-j", DOCKER_USER])
    }

    pub fn drops(&self, flow: &Flow) -> bool {
        let chain = built_in(&flow.traffic);
        self.verdict(chain, flow, 0)
            .unwrap_or_else(|| self.lines("-P", chain).any(|policy| policy == ["DROP"]))
    }

    /// hopring's own rules: the chain, the port and what it lets through.
    pub fn marked(&self) -> impl Iterator<Item = (&str, &str, Traffic)> {
        self.0.iter().filter_map(|line| {
            let words: Vec<&str> = line.iter().map(String::as_str).collect();
            match words.strip_suffix(&["-m", "comment", "--comment", MARK, "-j", "ACCEPT"])? {
                ["-A", chain, "-i", port] => Some((*chain, *port, Traffic::Input)),
                ["-A", chain, "-o", port] => Some((*chain, *port, Traffic::Output)),
                ["-A", chain, "-i", port, "-o", onward] => {
                    Some((*chain, *port, Traffic::Forward((*onward).into())))
                }
                _ => None,
            }
        })
    }

    fn lines<'a>(&'a self, command: &'a str, chain: &'a str) -> impl Iterator<Item = &'a [String]> {
        self.0
            .iter()
            .filter(move |line| line[0] == command && line[1] == chain)
            .map(|line| &line[2..])
    }

    /// Whether the chain drops the flow; `None` if it leaves that to its caller.
    fn verdict(&self, chain: &str, flow: &Flow, depth: usize) -> Option<bool> {
        for rule in self.lines("-A", chain) {
            let Some(jump) = rule.iter().position(|word| word == "-j" || word == "-g") else {
                continue;
            };
            if !matches(&rule[..jump], flow) {
                continue;
            }
            let verdict = match rule.get(jump + 1)?.as_str() {
                "ACCEPT" => Some(false),
                "DROP" | "REJECT" => Some(true),
                "RETURN" => return None,
                target if depth < MAX_JUMPS => self.verdict(target, flow, depth + 1),
                _ => None,
            };
            if verdict.is_some() || rule[jump] == "-g" {
                return verdict;
            }
        }
        None
    }
}

pub fn built_in(traffic: &Traffic) -> &'static str {
    match traffic {
        Traffic::Input => "INPUT",
        Traffic::Output => "OUTPUT",
        Traffic::Forward(_) => "FORWARD",
    }
}

/// A rule with any other condition, such as a port number, is not about all of the fabric's traffic.
fn matches(mut conditions: &[String], flow: &Flow) -> bool {
    let (arrives, leaves) = match &flow.traffic {
        Traffic::Input => (flow.port.as_str(), ""),
        Traffic::Output => ("", flow.port.as_str()),
        Traffic::Forward(onward) => (flow.port.as_str(), onward.as_str()),
    };
    while !conditions.is_empty() {
        let negated = conditions[0] == "!";
        let Some(([option, value], rest)) = conditions[usize::from(negated)..].split_first_chunk()
        else {
            return false;
        };
        let holds = match option.as_str() {
            "-m" | "--comment" => true,
            "-i" => names_port(value, arrives),
            "-o" => names_port(value, leaves),
            "-s" | "-d" => covers(value, flow.address),
            "-p" => value == "tcp",
            "--ctstate" | "--state" => lists(value, "NEW"),
            "--dst-type" if flow.traffic == Traffic::Input => lists(value, "LOCAL"),
            "--dst-type" => lists(value, "UNICAST"),
            _ => return false,
        };
        if holds == negated {
            return false;
        }
        conditions = rest;
    }
    true
}

/// A `+` at the end of a pattern stands for any ending.
fn names_port(pattern: &str, port: &str) -> bool {
    match pattern.strip_suffix('+') {
        Some(prefix) => port.starts_with(prefix),
        None => port == pattern,
    }
}

fn lists(list: &str, word: &str) -> bool {
    list.split(',').any(|listed| listed == word)
}

/// Whether a network, or a single address, holds `address`.
pub fn covers(network: &str, address: Ipv4Addr) -> bool {
    network
        .parse::<Ipv4Net>()
        .is_ok_and(|network| network.contains(&address))
        || network.parse() == Ok(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether input and forwarding are dropped.
    fn dropped(rules: &str) -> [bool; 2] {
        let flow = |traffic| Flow {
            port: "west0".into(),
            address: Ipv4Addr::new(10, 77, 1, 2),
            traffic,
        };
        [Traffic::Input, Traffic::Forward("east0".into())]
            .map(|traffic| Ruleset::parse(rules).drops(&flow(traffic)))
    }

    #[test]
    fn dockers_policy_drops_forwarding_unless_a_rule_accepts_the_ports_or_the_subnet() {
        let docker = "-P INPUT ACCEPT\n-P FORWARD DROP\n-N DOCKER-USER\n-A FORWARD -j DOCKER-USER\n\
            -A FORWARD -i docker0 ! -o docker0 -j ACCEPT\n-A FORWARD -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT";
        assert!(Ruleset::parse(docker).has_dockers_chain());
        for (rule, expected) in [
            ("-j RETURN\n-A DOCKER-USER -j ACCEPT", true),
            ("-s 10.77.0.0/16 -d 10.77.0.0/16 -j ACCEPT", false),
            ("-s 10.78.0.0/16 -j ACCEPT", true),
            (
                "-i west+ ! -o mgmt0 -m comment --comment \"the -j ring\" -j ACCEPT",
                false,
            ),
            ("-i east0 -o west0 -j ACCEPT", true),
            ("-p tcp -m tcp --dport 22 -j ACCEPT", true),
        ] {
            assert_eq!(
                dropped(&format!("{docker}\n-A DOCKER-USER {rule}")),
                [false, expected],
                "{rule}"
            );
        }
    }

    #[test]
    fn a_last_rule_that_rejects_blocks_as_a_policy_does_also_behind_a_jump_or_a_goto() {
        assert_eq!(
            dropped(
                "-P INPUT ACCEPT\n-A INPUT -i lo -j ACCEPT\n-A INPUT -j REJECT --reject-with x"
            ),
            [true, false]
        );
        assert_eq!(
            dropped(
                "-A INPUT -j HOST\n-A HOST -j LOG --log-prefix x\n-A HOST -g END\n-A END -j DROP"
            ),
            [true, false]
        );
        assert_eq!(
            dropped("-A INPUT -j HOST\n-A HOST -g EMPTY\n-A HOST -j DROP"),
            [false, false]
        );
        assert_eq!(
            dropped("-A INPUT -j L\n-A L -m addrtype --dst-type LOCAL -j RETURN\n-A L -j DROP"),
            [false, false]
        );
    }

    #[test]
    fn only_rules_with_hoprings_comment_are_its_own() {
        let rules = Ruleset::parse(
            "-A INPUT -i w -j ACCEPT\n-A DOCKER-USER -i w -o e -m comment --comment hopring -j ACCEPT\n\
             -A INPUT -i e -m comment --comment \"hopring too\" -j ACCEPT",
        );
        assert_eq!(
            Vec::from_iter(rules.marked()),
            [(DOCKER_USER, "w", Traffic::Forward("e".into()))]
        );
    }
}
