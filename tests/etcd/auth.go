// Random requests of the Auth service, and the other services' requests from users with few rights.

package main

import (
	"bytes"
	"cmp"
	"slices"

	"go.etcd.io/etcd/api/v3/authpb"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

var authOutcomes = []string{
	"AuthEnable", "AuthEnable: root user does not exist", "AuthEnable: root user does not have root role",
	"AuthDisable", "AuthStatus", "Authenticate", "Authenticate: authentication is not enabled",
	"Authenticate: authentication failed, invalid user ID or password",
	"UserAdd", "UserAdd: user name already exists", "UserAdd: user name is empty",
	"UserGet", "UserGet: user name not found", "UserList", "UserDelete", "UserChangePassword",
	"UserGrantRole", "UserGrantRole: role name not found",
	"UserRevokeRole", "UserRevokeRole: role is not granted to the user",
	"RoleAdd", "RoleAdd: role name already exists", "RoleAdd: role name is empty", "RoleGet", "RoleList", "RoleDelete",
	"RoleGrantPermission", "RoleGrantPermission: permission not given", "RoleGrantPermission: permission denied",
	"RoleGrantPermission: invalid auth management",
	"RoleRevokePermission", "RoleRevokePermission: permission is not granted to the role",
	"Put: user name is empty", "Put: invalid auth token", "Put: permission denied", "Range: permission denied",
	"DeleteRange: permission denied", "Txn: permission denied", "LeaseRevoke: permission denied",
	"Watch: rpc error: code = PermissionDenied desc = etcdserver: permission denied",
	"a write within a user's rights",
}

const (
	root   = "root"
	nobody = "nobody" // Sends no token.
)

var authSteps = []step{
	{50, (*run).changeMembership},
	{30, (*run).changeRoles},
	{70, (*run).changePermission},
	{40, (*run).inspectAuth},
	// These hash passwords, which takes long.
	{1, (*run).switchAuth},
	{1, func(r *run) { r.addUser(r.makeUser(), r.oneIn(4)) }},
	{1, func(r *run) { r.changePassword(r.makeUser()) }},
	{1, func(r *run) { r.deleteUser(r.makeUser()) }},
	{1, func(r *run) { r.logIn(r.makeUser(), pick(r, password, "wrong")) }},
}

const password = "right"

func (r *run) makeUser() string { return pick(r, root, "ann", "ann", "ann", "ben", "ben", "ben", "") }
func (r *run) makeRole() string { return pick(r, root, "red", "red", "red", "tan", "tan", "tan", "") }

// isLimited says whether the caller may lack rights.
func (r *run) isLimited() bool { return r.isAuthOn && r.caller != root }

func (r *run) takeStepAsSomeone() {
	if r.oneIn(20) {
		// etcd checks a watch only when it is created. We also end it when it loses its right.
		r.closeWatches()
		for range 10 {
			r.caller = pick(r, root, root, root, root, root, root, "ann", "ben", nobody)
			r.takeOneOf(authSteps)
		}
		return
	}
	r.caller = pick(r, root, "ann", "ann", "ann", "ben", "ben", "ben", nobody)
	r.takeOneOf(dataSteps)
}

func (r *run) actAs(caller string) (undo func()) {
	former := r.caller
	r.caller = caller
	return func() { r.caller = former }
}

// retireToken tries a token that should be void, and drops it. The request is sound and no watch,
// since we refuse such a token before all else, and etcd only when it comes to the rights.
func (r *run) retireToken(user string) {
	defer r.actAs(user)()
	r.put(&pb.PutRequest{Key: []byte(tickKey)})
	delete(r.model.tokens, user)
	delete(r.subject.tokens, user)
}

func (r *run) logIn(user, password string) {
	defer r.actAs(nobody)()
	request := &pb.AuthenticateRequest{Name: user, Password: password}
	if r.hasNoPassword[user] && r.isAuthOn {
		// etcd's error tells that the user exists, and ours does not.
		if ask[pb.AuthenticateResponse](r, r.subject, "Auth/Authenticate", request).err == nil {
			r.fail("%s has no password, but could log in", user)
		}
		return
	}
	call(r, "Auth/Authenticate", request, func(s *server, reply *pb.AuthenticateResponse) {
		s.tokens[user], reply.Token = reply.Token, "" // Each server has its own kind.
	})
}

func (r *run) switchAuth() {
	if call[pb.AuthDisableResponse](r, "Auth/AuthDisable", &pb.AuthDisableRequest{}) != nil {
		r.isAuthOn = false
		r.changeMembership()
		r.changeRoles()
		r.grantRole(root, root)
	}
	r.enableAuth()
}

func (r *run) enableAuth() {
	if call[pb.AuthEnableResponse](r, "Auth/AuthEnable", &pb.AuthEnableRequest{}) != nil && !r.isAuthOn {
		r.isAuthOn = true
		r.model.tokens["forger"], r.subject.tokens["forger"] = "made.up", "made.up"
		r.retireToken("forger")
		for _, user := range []string{root, "ann", "ben"} {
			r.retireToken(user)
			r.logIn(user, password)
		}
	}
}

// setUpAuth goes through all that hashes a password, so that random steps need to do little of it.
func (r *run) setUpAuth() {
	r.closeWatches()
	r.caller = root
	r.enableAuth()
	r.addUser(root, false)
	r.enableAuth()
	r.grantRole(root, root)
	r.addUser("", true)
	r.grantPermission(root, &authpb.Permission{Key: []byte("b"), RangeEnd: []byte("a")})
	r.addUser("ben", true)
	r.addUser("ben", true)
	r.addUser("ann", false)
	r.switchAuth()
	r.logIn("ann", "wrong")
	r.deleteUser("ben")
	r.addUser("ben", false)
	r.changePassword("ben")

	call[pb.AuthRoleAddResponse](r, "Auth/RoleAdd", &pb.AuthRoleAddRequest{Name: "red"})
	r.grantPermission("red", &authpb.Permission{PermType: authpb.READWRITE, Key: []byte("a"), RangeEnd: []byte("b")})
	r.grantRole("ann", "red")
	lease := &pb.LeaseGrantRequest{ID: leaseIDs[0], TTL: longTTL}
	call[pb.LeaseGrantResponse](r, "Lease/LeaseGrant", lease)
	r.put(&pb.PutRequest{Key: []byte("c"), Lease: lease.ID})
	r.caller = "ann"
	r.put(&pb.PutRequest{Key: []byte("a"), Lease: lease.ID})
	call[pb.LeaseRevokeResponse](r, "Lease/LeaseRevoke", &pb.LeaseRevokeRequest{ID: lease.ID})
}

func (r *run) addUser(name string, noPassword bool) {
	request := &pb.AuthUserAddRequest{Name: name, Password: password}
	if noPassword = noPassword && name != root; noPassword {
		request.Password, request.Options = "", &authpb.UserAddOptions{NoPassword: true}
	}
	if call[pb.AuthUserAddResponse](r, "Auth/UserAdd", request) != nil {
		r.hasNoPassword[name] = noPassword
		r.logIn(name, password)
	}
}

func (r *run) deleteUser(name string) {
	if call[pb.AuthUserDeleteResponse](r, "Auth/UserDelete", &pb.AuthUserDeleteRequest{Name: name}) != nil {
		delete(r.hasNoPassword, name)
		r.retireToken(name)
	}
}

func (r *run) changePassword(name string) {
	request := &pb.AuthUserChangePasswordRequest{Name: name, Password: password}
	if call[pb.AuthUserChangePasswordResponse](r, "Auth/UserChangePassword", request) != nil {
		r.retireToken(name)
		r.logIn(name, password)
	}
}

func (r *run) grantRole(user, role string) {
	call[pb.AuthUserGrantRoleResponse](r, "Auth/UserGrantRole", &pb.AuthUserGrantRoleRequest{User: user, Role: role})
}

func (r *run) changeMembership() {
	user, role := r.makeUser(), r.makeRole()
	if r.oneIn(3) || (role == root && user != root && !r.oneIn(4)) {
		call[pb.AuthUserRevokeRoleResponse](r, "Auth/UserRevokeRole", &pb.AuthUserRevokeRoleRequest{Name: user, Role: role})
	} else {
		r.grantRole(user, role)
	}
}

func (r *run) changeRoles() {
	if r.oneIn(4) {
		call[pb.AuthRoleDeleteResponse](r, "Auth/RoleDelete", &pb.AuthRoleDeleteRequest{Role: r.makeRole()})
	} else {
		call[pb.AuthRoleAddResponse](r, "Auth/RoleAdd", &pb.AuthRoleAddRequest{Name: r.makeRole()})
	}
}

func (r *run) getRole(name string) []*authpb.Permission {
	return call(r, "Auth/RoleGet", &pb.AuthRoleGetRequest{Role: name}, func(_ *server, reply *pb.AuthRoleGetResponse) {
		// etcd sorts them by their keys alone, and not stably.
		slices.SortStableFunc(reply.Perm, func(a, b *authpb.Permission) int {
			if !bytes.Equal(a.Key, b.Key) {
				return 0
			}
			return cmp.Or(bytes.Compare(a.RangeEnd, b.RangeEnd), cmp.Compare(a.PermType, b.PermType))
		})
	}).GetPerm()
}

func (r *run) changePermission() {
	role, permission := r.makeRole(), &authpb.Permission{PermType: authpb.Permission_Type(r.random.Intn(3))}
	permission.Key, permission.RangeEnd = r.makeSpan()
	if r.oneIn(3) {
		if granted := r.getRole(role); len(granted) > 0 {
			permission = pick(r, granted...)
		}
		call[pb.AuthRoleRevokePermissionResponse](r, "Auth/RoleRevokePermission",
			&pb.AuthRoleRevokePermissionRequest{Role: role, Key: permission.Key, RangeEnd: permission.RangeEnd})
		return
	}
	// If the role has this range and another with its start, etcd may list it twice. We never do.
	sharing := slices.DeleteFunc(r.getRole(role), func(p *authpb.Permission) bool { return !bytes.Equal(p.Key, permission.Key) })
	isGranted := slices.ContainsFunc(sharing, func(p *authpb.Permission) bool { return bytes.Equal(p.RangeEnd, permission.RangeEnd) })
	if r.oneIn(15) || (isGranted && len(sharing) > 1) {
		permission = nil
	}
	r.grantPermission(role, permission)
}

func (r *run) grantPermission(role string, permission *authpb.Permission) {
	call[pb.AuthRoleGrantPermissionResponse](r, "Auth/RoleGrantPermission",
		&pb.AuthRoleGrantPermissionRequest{Name: role, Perm: permission})
}

func (r *run) inspectAuth() {
	switch r.random.Intn(5) {
	case 0:
		call[pb.AuthStatusResponse](r, "Auth/AuthStatus", &pb.AuthStatusRequest{})
	case 1:
		call[pb.AuthUserListResponse](r, "Auth/UserList", &pb.AuthUserListRequest{})
	case 2:
		call[pb.AuthRoleListResponse](r, "Auth/RoleList", &pb.AuthRoleListRequest{})
	case 3:
		// Not the empty name, which etcd takes for that of a caller who has no token.
		call[pb.AuthUserGetResponse](r, "Auth/UserGet", &pb.AuthUserGetRequest{Name: cmp.Or(r.makeUser(), "cy")})
	default:
		r.getRole(r.makeRole())
	}
}
