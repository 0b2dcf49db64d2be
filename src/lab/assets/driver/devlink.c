// SPDX-License-Identifier: MIT OR GPL-2.0
/* The PCI function's devlink instance: parameters, versions, health and reload. */
#include <linux/debugfs.h>
#include <linux/kmod.h>
#include <linux/log2.h>

#include "card.h"

enum { HAIRPIN_QUEUES = DEVLINK_PARAM_GENERIC_ID_MAX + 1, HAIRPIN_SIZE, STEERING };

static int check_size(struct devlink *devlink, u32 id, union devlink_param_value value, struct netlink_ext_ack *ack)
{
	if (is_power_of_2(value.vu32))
		return 0;
	NL_SET_ERR_MSG(ack, "The size must be a power of two");
	return -EINVAL;
}

static int get_steering(struct devlink *devlink, u32 id, struct devlink_param_gset_ctx *context)
{
	struct card *card = devlink_priv(devlink);

	strscpy(context->val.vstr, card->steering);
	return 0;
}

static int set_steering(struct devlink *devlink, u32 id, struct devlink_param_gset_ctx *context,
			struct netlink_ext_ack *ack)
{
	struct card *card = devlink_priv(devlink);

	if (strcmp(context->val.vstr, "dmfs") && strcmp(context->val.vstr, "smfs"))
		return -EINVAL;
	strscpy(card->steering, context->val.vstr);
	return 0;
}

#define AT_RELOAD BIT(DEVLINK_PARAM_CMODE_DRIVERINIT)

static const struct devlink_param parameters[] = {
	DEVLINK_PARAM_GENERIC(ENABLE_ROCE, AT_RELOAD, NULL, NULL, NULL),
	DEVLINK_PARAM_DRIVER(HAIRPIN_QUEUES, "hairpin_num_queues", DEVLINK_PARAM_TYPE_U32, AT_RELOAD, NULL, NULL, NULL),
	DEVLINK_PARAM_DRIVER(HAIRPIN_SIZE, "hairpin_queue_size", DEVLINK_PARAM_TYPE_U32, AT_RELOAD, NULL, NULL,
			     check_size),
	DEVLINK_PARAM_DRIVER(STEERING, "flow_steering_mode", DEVLINK_PARAM_TYPE_STRING,
			     BIT(DEVLINK_PARAM_CMODE_RUNTIME), get_steering, set_steering, NULL),
};

static int reload_down(struct devlink *devlink, bool new_namespace, enum devlink_reload_action action,
		       enum devlink_reload_limit limit, struct netlink_ext_ack *ack)
{
	port_destroy(devlink_priv(devlink));
	return 0;
}

static int reload_up(struct devlink *devlink, enum devlink_reload_action action, enum devlink_reload_limit limit,
		     u32 *performed, struct netlink_ext_ack *ack)
{
	struct card *card = devlink_priv(devlink);
	char *words[] = { "/usr/local/sbin/lab-card-rdma", card->name, NULL };
	char *environment[] = { NULL };
	union devlink_param_value roce;
	int error = port_create(card);

	*performed = BIT(action);
	devl_param_driverinit_value_get(devlink, DEVLINK_PARAM_GENERIC_ID_ENABLE_ROCE, &roce);
	/* Not waited for: a card's RDMA device also comes a moment after its netdev. */
	if (!error && roce.vbool)
		call_usermodehelper(words[0], words, environment, UMH_WAIT_EXEC);
	return error;
}

static int get_info(struct devlink *devlink, struct devlink_info_req *request, struct netlink_ext_ack *ack)
{
	return devlink_info_version_fixed_put(request, "fw.psid", "LAB_MODEL") ?:
	       devlink_info_version_running_put(request, "fw.version", "0.0.1") ?:
	       devlink_info_version_stored_put(request, "fw.version", "0.0.1");
}

static int get_eswitch(struct devlink *devlink, u16 *mode)
{
	*mode = DEVLINK_ESWITCH_MODE_LEGACY;
	return 0;
}

static const struct devlink_ops ops = {
	.reload_actions = BIT(DEVLINK_RELOAD_ACTION_DRIVER_REINIT),
	.reload_down = reload_down,
	.reload_up = reload_up,
	.info_get = get_info,
	.eswitch_mode_get = get_eswitch,
};

static const struct devlink_ops connectx3_ops;
static const struct devlink_health_reporter_ops fw_reporter_ops = { .name = "fw" };

struct card *card_alloc(struct pci_dev *pci)
{
	struct devlink *devlink = devlink_alloc(connectx3 ? &connectx3_ops : &ops, sizeof(struct card), &pci->dev);
	struct card *card = devlink ? devlink_priv(devlink) : NULL;

	if (card)
		card->pci = card->parent = pci;
	return card;
}

/* Where the inbox mlx5 driver has them. Like it, the model has no switch for ECN. */
static void offer_cnp_settings(struct card *card)
{
	struct dentry *folder = debugfs_lookup("mlx5", NULL) ?: debugfs_create_dir("mlx5", NULL);

	folder = debugfs_create_dir("cc_params", debugfs_create_dir(pci_name(card->pci), folder));
	card->cnp_dscp = 48;
	card->cnp_priority = 6;
	debugfs_create_u32("np_cnp_dscp", 0600, folder, &card->cnp_dscp);
	debugfs_create_u32("np_cnp_prio", 0600, folder, &card->cnp_priority);
}

int card_register(struct card *card)
{
	/* One for each 50G of the port's speed, and at least one. */
	union devlink_param_value queues = { .vu32 = model == CONNECTX7 ? 4 : 1 };
	struct devlink *devlink = priv_to_devlink(card);
	int error;

	if (connectx3)
		return connectx3_register(card);
	strscpy(card->steering, "dmfs");
	offer_cnp_settings(card);
	facts_init(card);
	devl_lock(devlink);
	error = devl_params_register(devlink, parameters, ARRAY_SIZE(parameters)) ?:
		PTR_ERR_OR_ZERO(devl_health_reporter_create(devlink, &fw_reporter_ops, 0, NULL));
	if (!error) {
		devl_param_driverinit_value_set(devlink, DEVLINK_PARAM_GENERIC_ID_ENABLE_ROCE,
						(union devlink_param_value){ .vbool = true });
		devl_param_driverinit_value_set(devlink, HAIRPIN_QUEUES, queues);
		devl_param_driverinit_value_set(devlink, HAIRPIN_SIZE, (union devlink_param_value){ .vu32 = 1024 });
		error = devl_register(devlink) ?: port_create(card);
	}
	devl_unlock(devlink);
	return error;
}
