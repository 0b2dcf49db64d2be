// SPDX-License-Identifier: MIT OR GPL-2.0
/* Which card the functions stand for, and the PCI ids by which they say so. */
#include <linux/module.h>

#include "card.h"

static const char *const names[] = {
	[PLAIN] = "plain", [CONNECTX3] = "connectx3", [CONNECTX5] = "connectx5", [CONNECTX7] = "connectx7",
};
static const u16 device_ids[] = { [CONNECTX3] = 0x1003, [CONNECTX5] = 0x1017, [CONNECTX7] = 0x1021 };

enum model model;
LIST_HEAD(cards);

/* sysfs shows the kernel's copy of the ids. virtio has no more use for it, and the configuration space keeps its own. */
static void show_ids(struct card *card)
{
	bool lends_its_wire = connectx3 && PCI_FUNC(card->pci->devfn) != 0;

	if (model == PLAIN || lends_its_wire) {
		pci_read_config_word(card->pci, PCI_VENDOR_ID, &card->pci->vendor);
		pci_read_config_word(card->pci, PCI_DEVICE_ID, &card->pci->device);
		return;
	}
	card->pci->vendor = PCI_VENDOR_ID_MELLANOX;
	card->pci->device = device_ids[connectx3 ? CONNECTX3 : model];
}

static bool has_common_shape(enum model which)
{
	return which == PLAIN || which == CONNECTX5;
}

static int set_model(const char *text, const struct kernel_param *parameter)
{
	int wanted = sysfs_match_string(names, text);
	struct card *card;

	if (wanted < 0)
		return wanted;
	if (!list_empty(&cards) && !(has_common_shape(model) && has_common_shape(wanted)))
		return -EBUSY;
	WRITE_ONCE(model, wanted);
	list_for_each_entry(card, &cards, list) {
		show_ids(card);
		rdma_follow_model(card);
	}
	return 0;
}

static int get_model(char *text, const struct kernel_param *parameter)
{
	return sysfs_emit(text, "%s\n", names[model]);
}

static const struct kernel_param_ops model_ops = { .set = set_model, .get = get_model };
module_param_cb(model, &model_ops, NULL, 0644);
MODULE_PARM_DESC(model, "plain, connectx3, connectx5 or connectx7. Only plain and connectx5 can be exchanged later");

/* A ConnectX-7 fills two slots, and the functions that have one number are on one physical port. */
static void pair_up(struct card *card)
{
	struct card *earlier;

	list_for_each_entry(earlier, &cards, list) {
		if (PCI_FUNC(earlier->pci->devfn) != PCI_FUNC(card->pci->devfn))
			continue;
		earlier->twin = card;
		card->twin = earlier;
		card->port = earlier->port;
	}
}

void model_add(struct card *card)
{
	kernel_param_lock(THIS_MODULE);
	card->port = &card->own_port;
	if (model == CONNECTX7)
		pair_up(card);
	list_add_tail(&card->list, &cards);
	show_ids(card);
	kernel_param_unlock(THIS_MODULE);
}
