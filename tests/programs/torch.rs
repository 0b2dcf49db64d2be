use crate::cluster::Cluster;

const ALL_REDUCE: &str = "
import torch, torch.distributed as dist
dist.init_process_group('gloo')
numbers = torch.full((1 << 18,), dist.get_rank() + 1.0)
dist.all_reduce(numbers)
print('rank', dist.get_rank(), 'sum', int(numbers.min()), int(numbers.max()))
";

#[test]
#[ignore = "needs scripts/programs"]
fn gloo_all_reduces_over_a_routed_ring_of_four_alone_and_under_torchrun() {
    let ring = Cluster::applied_ring(4);
    ring.write("sum.py", ALL_REDUCE);
    // Under Python 3.11, this torchrun cannot read its own defaults for these two options.
    let torchrun = "/usr/bin/python3 -m torch.distributed.run --redirects 2 --tee 2 sum.py";
    for command in ["/usr/bin/python3 sum.py", torchrun] {
        let before = ring.received(3);
        let ran = ring
            .hopring(&format!("run ring.yaml --report out.json -- {command}"))
            .exits(0);
        (1..=4).for_each(|node| {
            assert!(
                ran.stdout
                    .contains(&format!("n{node}: rank {} sum 10 10\n", node - 1)),
                "{}",
                ran.stdout
            )
        });
        assert!(ring.json("out.json")["transport"] == "tcp" && ring.received(3) - before > 1 << 20);
    }
}
