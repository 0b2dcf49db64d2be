/* Gives the kernel a table `ip filter`, as iptables-nft would, with one idle rule whose comment is the argument. */
#include <arpa/inet.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netlink.h>
#include <string.h>
#include <sys/socket.h>

static _Alignas(struct nlmsghdr) char batch[1024];
static size_t length;
static struct nlmsghdr *message;

static void begin(int type, int flags)
{
	message = (struct nlmsghdr *)(batch + length);
	*message = (struct nlmsghdr){ NLMSG_LENGTH(sizeof(struct nfgenmsg)), type, NLM_F_REQUEST | flags, 0, 0 };
	*(struct nfgenmsg *)NLMSG_DATA(message) = (struct nfgenmsg){ NFPROTO_IPV4, 0, htons(NFNL_SUBSYS_NFTABLES) };
	length += message->nlmsg_len;
}

static void text(int type, const char *value)
{
	struct nlattr *attribute = (struct nlattr *)(batch + length);

	*attribute = (struct nlattr){ NLA_HDRLEN + strlen(value) + 1, type };
	strcpy(batch + length + NLA_HDRLEN, value);
	length += NLA_ALIGN(attribute->nla_len);
	message->nlmsg_len += NLA_ALIGN(attribute->nla_len);
}

int main(int count, char **arguments)
{
	int fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER);

	begin(NFNL_MSG_BATCH_BEGIN, 0);
	begin(NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_NEWTABLE, NLM_F_CREATE);
	text(NFTA_TABLE_NAME, "filter");
	begin(NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_NEWCHAIN, NLM_F_CREATE);
	text(NFTA_CHAIN_TABLE, "filter");
	text(NFTA_CHAIN_NAME, "idle");
	begin(NFNL_SUBSYS_NFTABLES << 8 | NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_ACK);
	text(NFTA_RULE_TABLE, "filter");
	text(NFTA_RULE_CHAIN, "idle");
	text(NFTA_RULE_USERDATA, arguments[count - 1]);
	begin(NFNL_MSG_BATCH_END, 0);
	if (send(fd, batch, length, 0) < 0 || recv(fd, batch, sizeof(batch), 0) < 0)
		return 1;
	return ((struct nlmsgerr *)NLMSG_DATA(batch))->error != 0;
}
