// SPDX-License-Identifier: MIT OR GPL-2.0
/* The virtio queues and the carrier. They keep running while a reload has the netdev away. */
#include <linux/etherdevice.h>
#include <linux/if_vlan.h>
#include <linux/module.h>
#include <linux/rtnetlink.h>
#include <linux/virtio_config.h>
#include <linux/virtio_net.h>

#include "card.h"

#define HEADER sizeof(struct virtio_net_hdr_v1)
#define BUFFER (HEADER + VLAN_ETH_HLEN + LAB_MAX_MTU)
#define BUFFERS 128

static int offer(struct virtqueue *rx, void *buffer)
{
	struct scatterlist piece;

	sg_init_one(&piece, buffer, BUFFER);
	return virtqueue_add_inbuf(rx, &piece, 1, buffer, GFP_ATOMIC);
}

static void deliver(struct card *card, const u8 *frame, unsigned int length)
{
	struct net_device *netdev = rcu_dereference(card->netdev);
	struct sk_buff *skb;

	card->frames_on_wire++;
	if (!netdev || !netif_running(netdev) || !netif_carrier_ok(netdev))
		return;
	facts_count(card, netdev, frame, length);
	if (!is_multicast_ether_addr(frame) && !ether_addr_equal(frame, netdev->dev_addr) && !netdev->promiscuity)
		return;
	/* virtio_net takes oversize frames; a card does not. */
	if (length > netdev->mtu + VLAN_ETH_HLEN) {
		netdev->stats.rx_errors++;
		return;
	}
	if (relay_receive(netdev, frame, length))
		return;
	skb = netdev_alloc_skb_ip_align(netdev, length);
	if (!skb)
		return;
	skb_put_data(skb, frame, length);
	skb->protocol = eth_type_trans(skb, netdev);
	netdev->stats.rx_packets++;
	netdev->stats.rx_bytes += length;
	if (!roce_receive(skb))
		netif_receive_skb(skb);
}

static int poll(struct napi_struct *napi, int budget)
{
	struct card *card = container_of(napi, struct card, napi);
	unsigned int length;
	int done = 0;
	u8 *buffer;

	rcu_read_lock();
	for (; done < budget && (buffer = virtqueue_get_buf(card->rx, &length)); done++) {
		if (length >= HEADER + ETH_HLEN)
			deliver(card, buffer + HEADER, length - HEADER);
		offer(card->rx, buffer);
	}
	rcu_read_unlock();
	virtqueue_kick(card->rx);
	if (done < budget) {
		unsigned int mark = virtqueue_enable_cb_prepare(card->rx);

		if (napi_complete_done(napi, done) && virtqueue_poll(card->rx, mark))
			napi_schedule(napi);
	}
	return done;
}

static void received(struct virtqueue *rx)
{
	struct card *card = rx->vdev->priv;

	virtqueue_disable_cb(rx);
	napi_schedule(&card->napi);
}

static void sent(struct virtqueue *tx)
{
	struct card *card = tx->vdev->priv;
	struct net_device *netdev;

	virtqueue_disable_cb(tx);
	rcu_read_lock();
	netdev = rcu_dereference(card->netdev);
	if (netdev)
		netif_wake_queue(netdev);
	rcu_read_unlock();
}

/* Sends a buffer whose frame is of this length, and frees it when it has gone. */
static void transmit(struct card *card, struct net_device *netdev, u8 *buffer, unsigned int length)
{
	struct scatterlist piece;
	unsigned int unused;
	void *old;

	memset(buffer, 0, HEADER);
	sg_init_one(&piece, buffer, HEADER + length);
	spin_lock(&card->tx_lock);
	while ((old = virtqueue_get_buf(card->tx, &unused)))
		kfree(old);
	if (virtqueue_add_outbuf(card->tx, &piece, 1, buffer, GFP_ATOMIC))
		kfree(buffer);
	if (!card->tx->num_free) {
		netif_stop_queue(netdev);
		if (!virtqueue_enable_cb(card->tx))
			netif_start_queue(netdev);
	}
	virtqueue_kick(card->tx);
	spin_unlock(&card->tx_lock);
}

netdev_tx_t wire_send(struct sk_buff *skb, struct net_device *netdev)
{
	u8 *buffer = kmalloc(HEADER + skb->len, GFP_ATOMIC);

	if (buffer) {
		skb_copy_bits(skb, 0, buffer + HEADER, skb->len);
		tags_apply(netdev, buffer + HEADER, skb->len);
		netdev->stats.tx_packets++;
		netdev->stats.tx_bytes += skb->len;
		transmit(card_of(netdev), netdev, buffer, skb->len);
	}
	dev_consume_skb_any(skb);
	return NETDEV_TX_OK;
}

/* Sends a frame that has arrived at another function, under a new Ethernet header. The netdev does not count it. */
void wire_relay(struct card *card, struct net_device *netdev, const u8 *header, const u8 *frame, unsigned int length)
{
	u8 *buffer = kmalloc(HEADER + length, GFP_ATOMIC);

	if (!buffer)
		return;
	memcpy(buffer + HEADER, frame, length);
	memcpy(buffer + HEADER, header, ETH_HLEN);
	transmit(card, netdev, buffer, length);
}

static void follow_carrier(struct work_struct *work)
{
	struct card *card = container_of(work, struct card, carrier.work);
	u16 status = virtio_cread16(card->vdev, offsetof(struct virtio_net_config, status));
	struct net_device *netdev;

	rtnl_lock();
	netdev = rtnl_dereference(card->netdev);
	if (netdev && (status & VIRTIO_NET_S_LINK_UP))
		netif_carrier_on(netdev);
	else if (netdev)
		netif_carrier_off(netdev);
	rtnl_unlock();
}

static void config_changed(struct virtio_device *vdev)
{
	struct card *card = vdev->priv;

	schedule_delayed_work(&card->carrier, 0);
}

/* A guest that fails here is thrown away, and the driver is never unloaded, so nothing is unwound. */
static int probe(struct virtio_device *vdev)
{
	struct virtqueue_info wanted[] = { { "rx", received }, { "tx", sent } };
	struct card *card = card_alloc(to_pci_dev(vdev->dev.parent));
	struct net_device *poller = alloc_netdev_dummy(0);
	struct virtqueue *queues[2];
	int error, count;

	if (!card || !poller)
		return -ENOMEM;
	card->vdev = vdev;
	vdev->priv = card;
	model_add(card);
	spin_lock_init(&card->tx_lock);
	INIT_DELAYED_WORK(&card->carrier, follow_carrier);
	netif_napi_add(poller, &card->napi, poll);
	error = virtio_find_vqs(vdev, 2, queues, wanted, NULL);
	if (error)
		return error;
	card->rx = queues[0];
	card->tx = queues[1];
	virtqueue_disable_cb(card->tx);
	for (count = 0; count < BUFFERS; count++) {
		void *buffer = kmalloc(BUFFER, GFP_KERNEL);

		if (!buffer || offer(card->rx, buffer))
			return -ENOMEM;
	}
	napi_enable(&card->napi);
	virtio_device_ready(vdev);
	/* virtio_net had the device first, and left its change notices turned off. */
	virtio_config_driver_enable(vdev);
	virtqueue_kick(card->rx);
	return card_register(card);
}

static const struct virtio_device_id ids[] = { { VIRTIO_ID_NET, VIRTIO_DEV_ANY_ID }, { 0 } };
static const unsigned int features[] = { VIRTIO_NET_F_MAC, VIRTIO_NET_F_STATUS };

static struct virtio_driver driver = {
	.driver = { .name = KBUILD_MODNAME, .suppress_bind_attrs = true },
	.id_table = ids,
	.feature_table = features,
	.feature_table_size = ARRAY_SIZE(features),
	.probe = probe,
	.config_changed = config_changed,
};

static int __init start(void)
{
	return tags_init() ?: rdma_init() ?: register_virtio_driver(&driver);
}
module_init(start);

MODULE_DESCRIPTION("A model of a ConnectX port for hopring's lab");
MODULE_LICENSE("Dual MIT/GPL");
