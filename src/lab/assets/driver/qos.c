// SPDX-License-Identifier: MIT OR GPL-2.0
/* DCB and ethtool. The defaults and the refusals follow mlx5's en_dcbnl.c and en_ethtool.c. */
#include <linux/ethtool.h>
#include <linux/rtnetlink.h>

#include "card.h"

#define BOUNCE (HZ / 2)
#define DSCPS 64

static int get_ets(struct net_device *netdev, struct ieee_ets *ets)
{
	*ets = port_of(netdev)->ets;
	return 0;
}

static int set_ets(struct net_device *netdev, struct ieee_ets *ets)
{
	int class, shares = 0, sharers = 0;

	for (class = 0; class < IEEE_8021QAZ_MAX_TCS; class++) {
		if (ets->prio_tc[class] >= IEEE_8021QAZ_MAX_TCS)
			return -EINVAL;
		if (ets->tc_tsa[class] == IEEE_8021QAZ_TSA_ETS) {
			shares += ets->tc_tx_bw[class];
			sharers++;
		}
	}
	if (sharers && shares != 100)
		return -EINVAL;
	port_of(netdev)->ets = *ets;
	return 0;
}

static int get_pfc(struct net_device *netdev, struct ieee_pfc *pfc)
{
	u64 *count = card_of(netdev)->facts.count;

	pfc->pfc_cap = IEEE_8021QAZ_MAX_TCS;
	pfc->pfc_en = port_of(netdev)->pfc;
	/* Plain pause frames are counted at priority 0. */
	pfc->indications[0] = count[RX_PAUSE];
	pfc->requests[0] = count[TX_PAUSE];
	if (pfc->pfc_en) {
		pfc->indications[__ffs(pfc->pfc_en)] = count[RX_PFC];
		pfc->requests[__ffs(pfc->pfc_en)] = count[TX_PFC];
	}
	return 0;
}

static void bounce(struct card *card)
{
	struct net_device *netdev = card ? rtnl_dereference(card->netdev) : NULL;

	if (!netdev)
		return;
	netif_carrier_off(netdev);
	mod_delayed_work(system_wq, &card->carrier, BOUNCE);
}

static int set_pfc(struct net_device *netdev, struct ieee_pfc *pfc)
{
	struct port *port = port_of(netdev);

	/* That mlx5 cannot have both is unverified; the model is the stricter case. */
	if (pfc->pfc_en && (port->rx_pause || port->tx_pause))
		return -EINVAL;
	if (pfc->pfc_en != port->pfc) {
		bounce(card_of(netdev));
		bounce(card_of(netdev)->twin);
	}
	port->pfc = pfc->pfc_en;
	return 0;
}

static void unmap(struct net_device *netdev, u16 dscp)
{
	struct dcb_app app = { .selector = IEEE_8021QAZ_APP_SEL_DSCP, .protocol = dscp };

	for (; app.priority < IEEE_8021QAZ_MAX_TCS; app.priority++)
		dcb_ieee_delapp(netdev, &app);
}

static int set_app(struct net_device *netdev, struct dcb_app *app)
{
	if (app->selector != IEEE_8021QAZ_APP_SEL_DSCP || app->protocol >= DSCPS)
		return -EINVAL;
	unmap(netdev, app->protocol);
	return dcb_ieee_setapp(netdev, app);
}

bool qos_trusts_dscp(struct net_device *netdev)
{
	struct dcb_app app = { .selector = IEEE_8021QAZ_APP_SEL_DSCP };

	for (; app.protocol < DSCPS; app.protocol++)
		if (dcb_ieee_getapp_mask(netdev, &app))
			return true;
	return false;
}

static u8 get_dcbx(struct net_device *netdev)
{
	return port_of(netdev)->dcbx;
}

static u8 set_dcbx(struct net_device *netdev, u8 mode)
{
	struct port *port = port_of(netdev);

	if ((mode & DCB_CAP_DCBX_LLD_MANAGED) || (mode && !(mode & DCB_CAP_DCBX_HOST)))
		return 1;
	port->dcbx = mode ?: port->dcbx & ~DCB_CAP_DCBX_HOST;
	return 0;
}

static const struct dcbnl_rtnl_ops dcb_ops = {
	.ieee_getets = get_ets,
	.ieee_setets = set_ets,
	.ieee_getpfc = get_pfc,
	.ieee_setpfc = set_pfc,
	.ieee_setapp = set_app,
	.ieee_delapp = dcb_ieee_delapp,
	.getdcbx = get_dcbx,
	.setdcbx = set_dcbx,
};

static void get_pause(struct net_device *netdev, struct ethtool_pauseparam *pause)
{
	pause->rx_pause = port_of(netdev)->rx_pause;
	pause->tx_pause = port_of(netdev)->tx_pause;
}

static int set_pause(struct net_device *netdev, struct ethtool_pauseparam *pause)
{
	struct port *port = port_of(netdev);

	if (pause->autoneg || (port->pfc && (pause->rx_pause || pause->tx_pause)))
		return -EINVAL;
	port->rx_pause = pause->rx_pause;
	port->tx_pause = pause->tx_pause;
	return 0;
}

static int get_fec(struct net_device *netdev, struct ethtool_fecparam *fec)
{
	fec->fec = port_of(netdev)->fec;
	fec->active_fec = fec->fec == ETHTOOL_FEC_AUTO ? ETHTOOL_FEC_RS : fec->fec;
	return 0;
}

static int set_fec(struct net_device *netdev, struct ethtool_fecparam *fec)
{
	if (hweight32(fec->fec) != 1)
		return -EOPNOTSUPP;
	port_of(netdev)->fec = fec->fec;
	return 0;
}

static int get_link(struct net_device *netdev, struct ethtool_link_ksettings *link)
{
	link->base.speed = netif_carrier_ok(netdev) ? port_of(netdev)->speed : SPEED_UNKNOWN;
	link->base.duplex = DUPLEX_FULL;
	link->base.port = PORT_DA;
	if (model == CONNECTX7)
		ethtool_link_ksettings_add_link_mode(link, supported, 200000baseCR4_Full);
	return 0;
}

static int set_link(struct net_device *netdev, const struct ethtool_link_ksettings *link)
{
	port_of(netdev)->speed = link->base.speed;
	return 0;
}

static void get_mac_stats(struct net_device *netdev, struct ethtool_eth_mac_stats *stats)
{
	stats->FramesReceivedOK = card_of(netdev)->frames_on_wire;
}

static void get_driver(struct net_device *netdev, struct ethtool_drvinfo *info)
{
	strscpy(info->driver, KBUILD_MODNAME);
}

static const struct ethtool_ops ethtool_ops = {
	.get_drvinfo = get_driver,
	.get_link = ethtool_op_get_link,
	.get_pauseparam = get_pause,
	.set_pauseparam = set_pause,
	.get_fecparam = get_fec,
	.set_fecparam = set_fec,
	.get_link_ksettings = get_link,
	.set_link_ksettings = set_link,
	.get_eth_mac_stats = get_mac_stats,
	.get_eth_phy_stats = facts_symbol_stats,
	.get_fec_stats = facts_fec_stats,
	.get_pause_stats = facts_pause_stats,
	.get_sset_count = facts_stats_size,
	.get_strings = facts_stats_names,
	.get_ethtool_stats = facts_stats,
	.get_link_ext_state = facts_down_reason,
	.get_module_eeprom_by_page = facts_eeprom,
};

void qos_init(struct net_device *netdev)
{
	struct port *port = port_of(netdev);
	int class;

	netdev->dcbnl_ops = &dcb_ops;
	netdev->ethtool_ops = &ethtool_ops;
	if (card_of(netdev)->twin)
		return;
	*port = (struct port){ .rx_pause = true, .tx_pause = true };
	port->dcbx = DCB_CAP_DCBX_VER_CEE | DCB_CAP_DCBX_VER_IEEE;
	port->fec = ETHTOOL_FEC_AUTO;
	port->speed = model == CONNECTX7 ? SPEED_200000 : SPEED_25000;
	port->ets.ets_cap = IEEE_8021QAZ_MAX_TCS;
	for (class = 0; class < IEEE_8021QAZ_MAX_TCS; class++) {
		port->ets.prio_tc[class] = class < 2 ? 1 - class : class;
		port->ets.tc_tsa[class] = IEEE_8021QAZ_TSA_VENDOR;
	}
}

void qos_forget(struct net_device *netdev)
{
	int dscp;

	for (dscp = 0; dscp < DSCPS; dscp++)
		unmap(netdev, dscp);
}
