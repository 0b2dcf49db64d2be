// SPDX-License-Identifier: MIT OR GPL-2.0
/* The egress filter that stands for mlx5's RDMA transmit table. It sets the EtherType of RoCE for one address. */
#include <linux/ip.h>
#include <linux/miscdevice.h>
#include <linux/module.h>

#include "card.h"
#include "tags.h"

static bool refuse_tags;
module_param(refuse_tags, bool, 0644);
MODULE_PARM_DESC(refuse_tags, "A connectx7 refuses new rules, as the other cards always do");

static unsigned int tags_held, tags_made, tags_abandoned;
module_param(tags_held, uint, 0444);
MODULE_PARM_DESC(tags_held, "The rules that are in force");
module_param(tags_made, uint, 0444);
MODULE_PARM_DESC(tags_made, "The rules that have been made since the boot");
module_param(tags_abandoned, uint, 0444);
MODULE_PARM_DESC(tags_abandoned, "The rules whose process ended without removing them");

struct held {
	struct list_head list;
	struct tag_rule rule;
};

static LIST_HEAD(table);
static DEFINE_SPINLOCK(lock);

static void drop(struct file *file, bool is_abandoned)
{
	struct held *held = file->private_data;

	if (!held)
		return;
	spin_lock_bh(&lock);
	list_del(&held->list);
	tags_held--;
	tags_abandoned += is_abandoned;
	spin_unlock_bh(&lock);
	kfree(held);
	file->private_data = NULL;
}

static ssize_t write_rule(struct file *file, const char __user *from, size_t size, loff_t *offset)
{
	struct held *held;

	if (file->private_data) {
		drop(file, false);
		return size;
	}
	if (model != CONNECTX7 || refuse_tags)
		return -EOPNOTSUPP;
	held = kzalloc(sizeof(*held), GFP_KERNEL);
	if (!held || size != sizeof(held->rule) || copy_from_user(&held->rule, from, size)) {
		kfree(held);
		return -EINVAL;
	}
	spin_lock_bh(&lock);
	list_add_tail(&held->list, &table);
	tags_held++;
	tags_made++;
	spin_unlock_bh(&lock);
	file->private_data = held;
	return size;
}

static int open_rule(struct inode *inode, struct file *file)
{
	file->private_data = NULL;
	return 0;
}

static int close_rule(struct inode *inode, struct file *file)
{
	drop(file, true);
	return 0;
}

void tags_apply(struct net_device *netdev, u8 *frame, unsigned int length)
{
	const struct iphdr *ip = (const void *)(frame + ETH_HLEN);
	struct held *held;

	if (list_empty(&table) || !is_roce(frame, length))
		return;
	spin_lock(&lock);
	list_for_each_entry(held, &table, list)
		if (held->rule.ifindex == netdev->ifindex && held->rule.destination == ip->daddr)
			((struct ethhdr *)frame)->h_proto = held->rule.ethertype;
	spin_unlock(&lock);
}

static const struct file_operations operations = {
	.owner = THIS_MODULE, .open = open_rule, .write = write_rule, .release = close_rule,
};
static struct miscdevice device = { .minor = MISC_DYNAMIC_MINOR, .name = TAGS_DEVICE, .fops = &operations };

int tags_init(void)
{
	return misc_register(&device);
}
