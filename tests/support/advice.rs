//! Finds the hopring command in a message as it was printed, so that a test can do what a user would.

/// The commands that take the topology file.
const WITH_A_FILE: [&str; 10] = [
    "plan", "apply", "validate", "run", "heal", "watch", "down", "bench", "export", "inspect",
];
/// The commands that ask before they change anything.
const ASKING: [&str; 3] = ["apply", "heal", "down"];

/// The arguments of the command that `printed` advises, with nothing added but the topology file and `--yes`.
/// `quote` picks the advice: it is a part of the message, up to the command's name at least.
#[track_caller]
pub fn command(printed: &str, quote: &str, file: &str) -> String {
    let printed = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    let Some(start) = printed.find(quote) else {
        panic!("no `{quote}` in:\n{printed}");
    };
    let Some(name) = quote.rfind("hopring ") else {
        panic!("`{quote}` names no command");
    };
    let mut words = arguments(&printed[start + name + "hopring ".len()..]);
    let verb = words[0];
    if let Some(placeholder) = words.iter().position(|word| *word == "FILE") {
        words[placeholder] = file;
    } else if WITH_A_FILE.contains(&verb) && !words.iter().any(|word| word.ends_with(".yaml")) {
        words.insert(if verb == "export" { 2 } else { 1 }, file);
    }
    if ASKING.contains(&verb) && !words.contains(&"--yes") {
        words.push("--yes");
    }
    words.join(" ")
}

/// The words with which `text` begins, for as long as they are a command's and not the sentence's.
pub fn arguments(text: &str) -> Vec<&str> {
    let mut words: Vec<&str> = Vec::new();
    for written in text.split_whitespace() {
        let unquoted = written.split(['`', '"', '\\', ')']).next().unwrap();
        let word = unquoted.trim_end_matches(['.', ',', ';', ':']);
        let is_last = word != written;
        if word.is_empty() || !is_argument(&words, word, is_last) {
            break;
        }
        words.push(word);
        if is_last {
            break;
        }
    }
    words
}

fn is_argument(before: &[&str], word: &str, is_last: bool) -> bool {
    match before {
        [] | ["lab" | "export"] | ["lab", "power", _, _] | [.., "--hostfile" | "--card"] => true,
        // The value of a flag, as in `--transit routed.`
        [.., flag] if is_last && flag.starts_with("--") && word != "again" => true,
        // A flag, a placeholder, a file or a host.
        _ => !word.chars().all(|letter| letter.is_ascii_lowercase()),
    }
}
