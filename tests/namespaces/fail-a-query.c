/* Preloaded into an agent, this has the query that FAIL names go wrong: `links`, `routes`, `lro` or `counters`. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/ethtool_netlink.h>
#include <linux/genetlink.h>
#include <linux/rtnetlink.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define REAL(name) ((typeof(&name))dlsym(RTLD_NEXT, #name))

static int fails(const char *query)
{
	return !strncmp(program_invocation_short_name, "agent-", 6) && !strcmp(getenv("FAIL"), query);
}

static int is_netlink(int fd, int wanted)
{
	int domain = 0, protocol = 0;
	socklen_t size = sizeof(int);

	getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size);
	getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &size);
	return domain == AF_NETLINK && protocol == wanted;
}

/* Gives the first attribute of the list's first entry a length that none can have. */
ssize_t recvfrom(int fd, void *bytes, size_t room, int flags, __SOCKADDR_ARG from, socklen_t *size)
{
	ssize_t count = REAL(recvfrom)(fd, bytes, room, flags, from, size);
	struct nlmsghdr *message = bytes;

	if (count <= 0 || flags & MSG_PEEK || !is_netlink(fd, NETLINK_ROUTE))
		return count;
	if (message->nlmsg_type == RTM_NEWLINK && fails("links"))
		IFLA_RTA(NLMSG_DATA(message))->rta_len = 1;
	if (message->nlmsg_type == RTM_NEWROUTE && fails("routes"))
		RTM_RTA(NLMSG_DATA(message))->rta_len = 1;
	return count;
}

ssize_t send(int fd, const void *bytes, size_t count, int flags)
{
	const struct genlmsghdr *request = NLMSG_DATA(bytes);

	if (fails("lro") && is_netlink(fd, NETLINK_GENERIC) && request->cmd == ETHTOOL_MSG_FEATURES_GET) {
		errno = EIO;
		return -1;
	}
	return REAL(send)(fd, bytes, count, flags);
}

/* One of east0's counters can be read once, and never again. */
int open64(const char *path, int flags, ...)
{
	static int readings;
	va_list rest;
	mode_t mode = 0;

	if (fails("counters") && strstr(path, "east0/statistics/rx_crc_errors") && readings++) {
		errno = EIO;
		return -1;
	}
	va_start(rest, flags);
	if (flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE)
		mode = va_arg(rest, mode_t);
	va_end(rest);
	return REAL(open64)(path, flags, mode);
}
