// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * A card keeps arriving RoCE to itself: no tap, tc filter, firewall or route ever sees it. So the model calls
 * Soft-RoCE's receiver directly, which in turn drops what is for none of the addresses in the port's GID table.
 */
#include <linux/if_vlan.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <net/ip.h>
#include <net/udp.h>

#include "card.h"

#define ROCE_V2_PORT 4791

/* Where the UDP header starts in an IP packet, or 0 if it is not a whole UDP datagram. */
static unsigned int udp_offset(__be16 protocol, const u8 *packet, unsigned int length)
{
	const struct ipv6hdr *ipv6 = (const void *)packet;
	const struct iphdr *ipv4 = (const void *)packet;

	if (protocol == htons(ETH_P_IP) && length >= sizeof(*ipv4))
		return ipv4->protocol == IPPROTO_UDP && ipv4->ihl >= 5 && !ip_is_fragment(ipv4) ? 4 * ipv4->ihl : 0;
	if (protocol == htons(ETH_P_IPV6) && length >= sizeof(*ipv6))
		return ipv6->nexthdr == IPPROTO_UDP ? sizeof(*ipv6) : 0;
	return 0;
}

/* Whether a whole frame is RoCE over IPv4. */
bool is_roce(const u8 *frame, unsigned int length)
{
	unsigned int udp;

	if (length < ETH_HLEN || ((const struct ethhdr *)frame)->h_proto != htons(ETH_P_IP))
		return false;
	udp = udp_offset(htons(ETH_P_IP), frame + ETH_HLEN, length - ETH_HLEN);
	return udp && ETH_HLEN + udp + sizeof(struct udphdr) <= length &&
	       ((const struct udphdr *)(frame + ETH_HLEN + udp))->dest == htons(ROCE_V2_PORT);
}

static struct sock *find_listener(struct sk_buff *skb)
{
	const struct udphdr *udp = udp_hdr(skb);
	struct net *net = dev_net(skb->dev);

	if (skb->protocol == htons(ETH_P_IP))
		return udp4_lib_lookup(net, ip_hdr(skb)->saddr, udp->source, ip_hdr(skb)->daddr, udp->dest,
				       skb->dev->ifindex);
	return udp6_lib_lookup(net, &ipv6_hdr(skb)->saddr, udp->source, &ipv6_hdr(skb)->daddr, udp->dest,
			       skb->dev->ifindex);
}

/* Returns whether Soft-RoCE took the datagram, at whose UDP header the buffer starts. */
static bool hand_over(struct sk_buff *skb)
{
	int (*receive)(struct sock *, struct sk_buff *);
	unsigned int length = ntohs(udp_hdr(skb)->len);
	struct sock *listener;

	if (length < sizeof(struct udphdr) || length > skb->len)
		return false;
	skb_trim(skb, length);
	listener = find_listener(skb);
	if (!listener)
		return false;
	receive = READ_ONCE(udp_sk(listener)->encap_rcv);
	if (receive)
		receive(listener, skb);
	sock_put(listener);
	return receive;
}

/* Consumes a frame that is RoCE, and returns whether it was. The buffer starts after the Ethernet header. */
bool roce_receive(struct sk_buff *skb)
{
	bool is_for_port = skb->pkt_type == PACKET_HOST;
	__be16 protocol = skb->protocol;
	unsigned int ip = 0, udp;
	u16 vlan = 0;

	if (READ_ONCE(model) == PLAIN)
		return false;
	if (protocol == htons(ETH_P_8021Q) && skb->len >= VLAN_HLEN) {
		const struct vlan_hdr *tag = (const void *)skb->data;

		vlan = ntohs(tag->h_vlan_TCI) & VLAN_VID_MASK;
		protocol = tag->h_vlan_encapsulated_proto;
		ip = VLAN_HLEN;
	}
	udp = ip + udp_offset(protocol, skb->data + ip, skb->len - ip);
	if (udp == ip || udp + sizeof(struct udphdr) > skb->len ||
	    ((struct udphdr *)(skb->data + udp))->dest != htons(ROCE_V2_PORT))
		return false;

	skb->protocol = protocol;
	skb_set_network_header(skb, ip);
	skb_set_transport_header(skb, udp);
	skb_pull(skb, udp);
	if (vlan)
		skb->dev = __vlan_find_dev_deep_rcu(skb->dev, htons(ETH_P_8021Q), vlan);
	if (!is_for_port || !skb->dev || !hand_over(skb))
		kfree_skb(skb);
	return true;
}
