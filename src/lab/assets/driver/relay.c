// SPDX-License-Identifier: MIT OR GPL-2.0
/* Runs the offloaded filters that match an EtherType, rewrite the Ethernet header and redirect. The host sees no such frame. */
#include <linux/module.h>
#include <net/pkt_cls.h>

#include "card.h"

static unsigned int relay_mbit;
module_param(relay_mbit, uint, 0644);
MODULE_PARM_DESC(relay_mbit, "The rate at which a relay's queue empties. With 0 it never fills");

static unsigned int relay_bytes = 512 << 10;
module_param(relay_bytes, uint, 0644);
MODULE_PARM_DESC(relay_bytes, "What a relay's queue holds");

static unsigned long relay_drops;
module_param(relay_drops, ulong, 0444);
MODULE_PARM_DESC(relay_drops, "The frames that have overflowed a relay's queue");

/* pedit works on whole words. */
#define HEADER_WORDS 4

struct rule {
	struct list_head list;
	unsigned long cookie;
	__be16 ethertype;
	int in, out;
	u32 keep[HEADER_WORDS], set[HEADER_WORDS];
};

static LIST_HEAD(rules);
static DEFINE_SPINLOCK(lock);

static int read_actions(struct net_device *netdev, struct flow_rule *flow, struct rule *rule)
{
	struct flow_action_entry *action;
	int index;

	memset(rule->keep, 0xff, sizeof(rule->keep));
	flow_action_for_each(index, action, &flow->action) {
		if (action->id == FLOW_ACTION_REDIRECT && action->dev->netdev_ops == netdev->netdev_ops) {
			rule->out = action->dev->ifindex;
		} else if (action->id == FLOW_ACTION_MANGLE && action->mangle.htype == FLOW_ACT_MANGLE_HDR_TYPE_ETH &&
			   action->mangle.offset < sizeof(rule->keep) && !rule->out) {
			rule->keep[action->mangle.offset / 4] &= action->mangle.mask;
			rule->set[action->mangle.offset / 4] |= action->mangle.val;
		} else {
			return -EOPNOTSUPP;
		}
	}
	return rule->out ? 0 : -EOPNOTSUPP;
}

int relay_add(struct net_device *netdev, struct flow_cls_offload *filter)
{
	struct flow_rule *flow = flow_cls_offload_flow_rule(filter);
	struct rule wanted = { .cookie = filter->cookie, .in = netdev->ifindex }, *rule;
	struct flow_match_basic basic;

	if (!flow_rule_match_key(flow, FLOW_DISSECTOR_KEY_BASIC))
		return 0;
	flow_rule_match_basic(flow, &basic);
	if (!basic.mask->n_proto)
		return 0;
	wanted.ethertype = basic.key->n_proto;
	if (read_actions(netdev, flow, &wanted))
		return -EOPNOTSUPP;
	if (qos_trusts_dscp(netdev)) {
		NL_SET_ERR_MSG(filter->common.extack, "A hairpin needs PCP trust");
		return -EOPNOTSUPP;
	}
	rule = kmemdup(&wanted, sizeof(wanted), GFP_KERNEL);
	if (!rule)
		return -ENOMEM;
	spin_lock_bh(&lock);
	list_add_tail(&rule->list, &rules);
	spin_unlock_bh(&lock);
	return 0;
}

void relay_remove(struct net_device *netdev, unsigned long cookie)
{
	struct rule *rule, *next;

	spin_lock_bh(&lock);
	list_for_each_entry_safe(rule, next, &rules, list) {
		if (rule->cookie == cookie && rule->in == netdev->ifindex) {
			list_del(&rule->list);
			kfree(rule);
		}
	}
	spin_unlock_bh(&lock);
}

/* The queue cannot pause its sender, so what does not fit is lost. What fits is not delayed. */
static bool fits(struct card *card, unsigned int length)
{
	u64 now = ktime_get_ns(), waited = min_t(u64, now - card->relay_ns, 60 * NSEC_PER_SEC);
	u64 drained = waited * READ_ONCE(relay_mbit) / 8000;

	card->relay_ns = now;
	card->relay_backlog -= min(drained, card->relay_backlog);
	if (!READ_ONCE(relay_mbit))
		return true;
	if (card->relay_backlog + length > READ_ONCE(relay_bytes)) {
		relay_drops++;
		return false;
	}
	card->relay_backlog += length;
	return true;
}

static void run(const struct rule *rule, struct net_device *netdev, const u8 *frame, unsigned int length)
{
	struct net_device *out = dev_get_by_index_rcu(dev_net(netdev), rule->out);
	u32 header[HEADER_WORDS] = {};

	if (!out || !netif_running(out) || !netif_carrier_ok(out) || length > out->mtu + ETH_HLEN ||
	    !fits(card_of(out), length))
		return;
	memcpy(header, frame, ETH_HLEN);
	for (int word = 0; word < HEADER_WORDS; word++)
		header[word] = (header[word] & rule->keep[word]) ^ rule->set[word];
	wire_relay(card_of(out), out, (const u8 *)header, frame, length);
}

/* Returns whether a filter took the frame. */
bool relay_receive(struct net_device *netdev, const u8 *frame, unsigned int length)
{
	bool is_taken = false;
	struct rule *rule;

	if (list_empty(&rules))
		return false;
	spin_lock(&lock);
	list_for_each_entry(rule, &rules, list) {
		if (rule->in == netdev->ifindex && rule->ethertype == ((const struct ethhdr *)frame)->h_proto) {
			run(rule, netdev, frame, length);
			is_taken = true;
			break;
		}
	}
	spin_unlock(&lock);
	return is_taken;
}
