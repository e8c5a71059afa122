// The hosts that nodes run on: network namespaces on a bridge, or else loopback addresses.
//
// The program first moves into a namespace of its own, which has no way out. No namespace has a
// name, so the kernel removes each with its last process, however the program ends.

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"syscall"
)

const outerNamespaceVariable = "LINEARIZABILITY_OUTER_NAMESPACE"

// A child gets its death signal when the thread that started it ends, so that must be the main one.
func init() { runtime.LockOSThread() }

func makeCommand(cloneFlags uintptr, arguments ...string) *exec.Cmd {
	command := exec.Command(arguments[0], arguments[1:]...)
	command.SysProcAttr = &syscall.SysProcAttr{Cloneflags: cloneFlags, Pdeathsig: syscall.SIGKILL}
	return command
}

func runCommand(command *exec.Cmd, input string) (string, error) {
	command.Stdin = strings.NewReader(input)
	output, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%v: %w: %s", command, err, strings.TrimSpace(string(output)))
	}
	return string(output), err
}

// enterOwnNamespace runs the program again in a new namespace, where this call returns nil, and
// exits as that run does. If that is not possible it returns the reason.
func enterOwnNamespace() error {
	current, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return err
	}
	if outer := os.Getenv(outerNamespaceVariable); outer != "" && outer != current {
		return nil
	}
	probe := makeCommand(syscall.CLONE_NEWNET, "sh", "-e")
	if _, err := runCommand(probe, `ip link add name hub type bridge
		ip link add name near type veth peer name far
		nft add table ip probe`); err != nil {
		return fmt.Errorf("network namespaces with a bridge and nftables cannot be made here: %w", err)
	}
	again := makeCommand(syscall.CLONE_NEWNET, append([]string{"/proc/self/exe"}, os.Args[1:]...)...)
	again.Env = append(os.Environ(), outerNamespaceVariable+"="+current)
	again.Stdout, again.Stderr = os.Stdout, os.Stderr
	if err := again.Run(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(0)
	return nil
}

type host struct {
	address string
	holder  *exec.Cmd // Keeps the namespace while the node is down. Nil on loopback.
}

func (h *host) command(arguments ...string) *exec.Cmd {
	if h.holder != nil {
		enter := []string{"nsenter", "--net", "--target", fmt.Sprint(h.holder.Process.Pid)}
		arguments = append(enter, arguments...)
	}
	return makeCommand(0, arguments...)
}

type network struct {
	hosts []*host
	links []string
}

func (n *network) open(size int, withNamespaces bool) (err error) {
	add := n.addLoopbackHost
	if withNamespaces {
		add = n.addNamespace
		n.links = append(n.links, "hub")
		_, err = runCommand(makeCommand(0, "ip", "-batch", "-"), `link add name hub type bridge
			address add 192.0.2.254/24 dev hub
			link set hub up`+"\n")
	}
	for number := 1; number <= size && err == nil; number++ {
		err = add(number)
	}
	return err
}

func (n *network) addLoopbackHost(number int) error {
	pid := os.Getpid()
	h := &host{address: fmt.Sprintf("127.%d.%d.%d", 1+pid/256%254, pid%256, number)}
	n.hosts = append(n.hosts, h)
	// If a port is taken, the calls would go to somebody else's server.
	for _, port := range []int{clientPort, peerPort, httpPort} {
		listener, err := net.Listen("tcp", fmt.Sprintf("%s:%d", h.address, port))
		if err != nil {
			return err
		}
		listener.Close()
	}
	return nil
}

func (n *network) addNamespace(number int) error {
	h := &host{fmt.Sprint("192.0.2.", number), makeCommand(syscall.CLONE_NEWNET, "sleep", "infinity")}
	if err := h.holder.Start(); err != nil {
		return err
	}
	link := fmt.Sprint("port", number)
	n.hosts, n.links = append(n.hosts, h), append(n.links, link)
	_, outside := runCommand(makeCommand(0, "ip", "-batch", "-"), fmt.Sprintf(
		"link add name %s type veth peer name eth0 netns %d\nlink set %[1]s master hub up\n",
		link, h.holder.Process.Pid))
	_, inside := runCommand(h.command("ip", "-batch", "-"),
		fmt.Sprintf("address add %s/24 dev eth0\nlink set eth0 up\nlink set lo up\n", h.address))
	return firstError(outside, inside)
}

// close frees the links' names at once, for the next network. A failure shows when that is opened.
func (n *network) close() {
	for _, link := range n.links {
		_ = makeCommand(0, "ip", "link", "delete", link).Run()
	}
	for _, h := range n.hosts {
		if h.holder != nil {
			_ = h.holder.Process.Kill()
			_ = h.holder.Wait()
		}
	}
}

// The hook of nftables at which a cut drops packets.
const incoming, outgoing = "input", "output"

// cut drops what is sent to peer ports. A node sends on the connections that it opens, so one
// direction can be cut while the other still gets its TCP acknowledgements. Clients are not cut off.
func (h *host) cut(directions ...string) error {
	script := "table ip cut {\n"
	for _, hook := range directions {
		script += fmt.Sprintf("chain on_%s { type filter hook %[1]s priority 0; tcp dport %d counter drop; }\n",
			hook, peerPort)
	}
	_, err := runCommand(h.command("nft", "--file", "-"), script+"}\n")
	return err
}

var packetCounter = regexp.MustCompile(`counter packets (\d+)`)

// mend fails if a rule of the cut never dropped a packet.
func (h *host) mend() error {
	rules, listing := runCommand(h.command("nft", "list", "table", "ip", "cut"), "")
	_, deletion := runCommand(h.command("nft", "delete", "table", "ip", "cut"), "")
	counters := packetCounter.FindAllStringSubmatch(rules, -1)
	struck := len(counters) > 0
	for _, counter := range counters {
		struck = struck && counter[1] != "0"
	}
	if err := firstError(listing, deletion); err != nil || struck {
		return err
	}
	return errors.New("the partition dropped no packet")
}
