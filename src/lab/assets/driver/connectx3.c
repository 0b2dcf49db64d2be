// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * The card as a ConnectX-3 under mlx4: both ports belong to one PCI function and one devlink instance, and there is
 * no DSCP map, FEC or CNP setting. The refusals follow mlx4's en_dcb_nl.c and en_ethtool.c.
 */
#include <linux/module.h>

#include "card.h"

#define MAX_MTU 9900

bool connectx3;
module_param(connectx3, bool, 0444);
MODULE_PARM_DESC(connectx3, "The cards have the interfaces of a ConnectX-3, whatever the model");

static const struct devlink_param parameters[] = {
	DEVLINK_PARAM_GENERIC(MAX_MACS, BIT(DEVLINK_PARAM_CMODE_DRIVERINIT), NULL, NULL, NULL),
};

/* PFC and pause each turn the other off. */
static int set_pfc(struct net_device *netdev, struct ieee_pfc *pfc)
{
	struct port *port = port_of(netdev);

	port->pfc = pfc->pfc_en;
	if (port->pfc)
		port->rx_pause = port->tx_pause = false;
	return 0;
}

static int set_pause(struct net_device *netdev, struct ethtool_pauseparam *pause)
{
	struct port *port = port_of(netdev);

	if (pause->autoneg)
		return -EINVAL;
	port->rx_pause = pause->rx_pause;
	port->tx_pause = pause->tx_pause;
	if (port->rx_pause || port->tx_pause)
		port->pfc = 0;
	return 0;
}

/* The firmware cannot be put in charge. */
static u8 set_dcbx(struct net_device *netdev, u8 mode)
{
	u8 both = DCB_CAP_DCBX_VER_IEEE | DCB_CAP_DCBX_VER_CEE;
	struct port *port = port_of(netdev);

	if (mode == port->dcbx)
		return 0;
	if ((mode & DCB_CAP_DCBX_LLD_MANAGED) || (mode & both) == both || !(mode & DCB_CAP_DCBX_HOST))
		return 1;
	port->dcbx = mode;
	return 0;
}

void connectx3_adapt(struct net_device *netdev)
{
	static struct dcbnl_rtnl_ops dcb;
	static struct ethtool_ops ethtool;
	struct port *port = port_of(netdev);

	if (!dcb.setdcbx) {
		dcb = *netdev->dcbnl_ops;
		dcb.ieee_setpfc = set_pfc;
		dcb.setdcbx = set_dcbx;
		dcb.ieee_setapp = dcb.ieee_delapp = NULL;
		ethtool = (struct ethtool_ops){
			.get_drvinfo = netdev->ethtool_ops->get_drvinfo,
			.get_link = ethtool_op_get_link,
			.get_link_ksettings = netdev->ethtool_ops->get_link_ksettings,
			.get_pauseparam = netdev->ethtool_ops->get_pauseparam,
			.set_pauseparam = set_pause,
		};
	}
	netdev->dcbnl_ops = &dcb;
	netdev->ethtool_ops = &ethtool;
	netdev->max_mtu = MAX_MTU;
	netdev->dev_port = PCI_FUNC(card_of(netdev)->pci->devfn);
	port->dcbx |= DCB_CAP_DCBX_HOST;
	port->speed = SPEED_40000;
}

/* A slot's functions are probed in order. The second only lends its wire to the first. */
int connectx3_register(struct card *card)
{
	static struct card *first;
	unsigned int function = PCI_FUNC(card->pci->devfn);
	struct devlink *devlink;
	int error = 0;

	if (function == 0)
		first = card;
	card->parent = first->pci;
	devlink = priv_to_devlink(first);
	devl_lock(devlink);
	if (function == 0) {
		error = devl_params_register(devlink, parameters, ARRAY_SIZE(parameters));
		if (!error)
			devl_param_driverinit_value_set(devlink, DEVLINK_PARAM_GENERIC_ID_MAX_MACS,
							(union devlink_param_value){ .vu32 = 128 });
		error = error ?: devl_register(devlink);
	}
	error = error ?: devl_port_register(devlink, &card->devlink_port, function + 1) ?: port_create(card);
	devl_unlock(devlink);
	return error;
}
