//! What a terminal, a mail or a forum adds to the output changes no figure.

use super::*;

const BEFORE: &str = "\
Welcome to Ubuntu 24.04 LTS
0 updates can be applied immediately.
Last login: Mon Mar  3 09:12:44 2025 from 192.0.2.7
admin@node1:~$ ./measure.sh &
[1] 52817
";
const AFTER: &str = "\
[node1:52817] 3 more processes have sent help message help-mpi-btl-openib.txt / error in device init
[1]+  Done                    ./measure.sh 2 64 4096
64 bytes from 192.0.2.2: icmp_seq=1 ttl=64 time=0.121 ms

real\t0m2.104s
admin@node1:~$
";

#[test]
fn prompts_banners_and_job_messages_change_nothing() {
    for text in READABLE.map(fixture) {
        assert_eq!(
            read(&[BEFORE, &text, AFTER].concat()),
            read(&text),
            "{text}"
        );
    }
}

#[test]
fn line_endings_colour_quoting_and_repeated_output_change_nothing() {
    for text in READABLE.map(fixture) {
        let prefixed = |prefix: &str| {
            text.lines()
                .map(|line| format!("{prefix}{line}\n"))
                .collect::<String>()
        };
        for variant in [
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            text.replace('\n', "\n\n"),
            text.replace(' ', "\u{a0}"),
            text.replace("#iterations", "iterations"),
            text.repeat(3),
            format!("```text\n{text}\n```"),
            format!("\x1b[1m{text}\x1b[0m"),
            prefixed("> > "),
            prefixed("[1,0]<stdout>:"),
        ] {
            assert_eq!(read(&variant), read(&text), "{variant}");
        }
    }
}

#[test]
fn any_two_tools_in_one_file_are_each_read_as_if_alone() {
    let texts = READABLE.map(fixture);
    for (first, second) in texts
        .iter()
        .flat_map(|first| texts.iter().map(move |second| (first, second)))
    {
        if read(first).tool != read(second).tool {
            let both = [first, "admin@node1:~$ sleep 1\n", second].concat();
            let setup = |number| {
                parse(
                    &both,
                    Choice {
                        setup: Some(number),
                        tcp: false,
                    },
                )
                .unwrap()
                .series
            };
            assert_eq!(
                [setup(1), setup(2)],
                [read(first).series, read(second).series],
                "{both}"
            );
        }
    }
}
