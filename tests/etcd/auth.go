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
	forger = "forger" // Sends one that no server gave out.
)

var authSteps = []step{
	{2, (*run).switchAuth},
	{3, (*run).addUser},
	{2, (*run).changeUser},
	{6, (*run).changeMembership},
	{3, (*run).changeRoles},
	{10, (*run).changePermission},
	{6, (*run).inspectAuth},
	{1, func(r *run) { r.logIn(r.makeUser(), pick(r, password, "wrong")) }},
}

const password = "right"

func (r *run) makeUser() string { return pick(r, root, "ann", "ann", "ann", "ben", "ben", "ben", "") }
func (r *run) makeRole() string { return pick(r, root, "red", "red", "red", "tan", "tan", "tan", "") }

func (r *run) takeStepAsSomeone() {
	if r.oneIn(10) {
		// etcd checks a watch only when it is created. We also end it when it loses its right.
		r.closeWatches()
		for range 5 {
			r.caller = pick(r, root, root, root, root, root, root, "ann", "ben", nobody, forger)
			r.takeOneOf(authSteps)
		}
		return
	}
	r.caller = pick(r, root, "ann", "ann", "ann", "ben", "ben", "ben", pick(r, nobody, forger))
	before, isUser := r.revision, r.isAuthOn && r.caller != root && r.watches == nil
	r.takeOneOf(dataSteps)
	r.reachIf(isUser && r.revision > before, "a write within a user's rights")
}

// logIn leaves the user's former token in use if it fails.
func (r *run) logIn(user, password string) {
	r.caller = nobody
	request := &pb.AuthenticateRequest{Name: user, Password: password}
	call(r, "Auth/Authenticate", request, func(s *server, reply *pb.AuthenticateResponse) {
		s.tokens[user], reply.Token = reply.Token, "" // Each server has its own kind.
	})
}

func (r *run) switchAuth() {
	if r.oneIn(5) {
		if call[pb.AuthDisableResponse](r, "Auth/AuthDisable", &pb.AuthDisableRequest{}) != nil {
			r.isAuthOn = false
		}
	} else {
		r.enableAuth()
	}
}

func (r *run) enableAuth() {
	if call[pb.AuthEnableResponse](r, "Auth/AuthEnable", &pb.AuthEnableRequest{}) != nil && !r.isAuthOn {
		r.isAuthOn = true
		for _, user := range []string{root, "ann", "ben"} {
			r.logIn(user, password)
		}
	}
}

// setUpAuth takes the way to a first root, with what can go wrong on it.
func (r *run) setUpAuth() {
	r.logIn(root, password)
	r.enableAuth()
	call[pb.AuthUserAddResponse](r, "Auth/UserAdd", &pb.AuthUserAddRequest{Name: root, Password: password})
	r.enableAuth()
	call[pb.AuthUserGrantRoleResponse](r, "Auth/UserGrantRole", &pb.AuthUserGrantRoleRequest{User: root, Role: root})
}

func (r *run) addUser() {
	request := &pb.AuthUserAddRequest{Name: r.makeUser(), Password: password}
	if request.Name != root && r.oneIn(6) {
		request.Password, request.Options = "", &authpb.UserAddOptions{NoPassword: true}
	}
	if call[pb.AuthUserAddResponse](r, "Auth/UserAdd", request) != nil {
		r.logIn(request.Name, password)
	}
}

func (r *run) changeUser() {
	name := r.makeUser()
	if r.oneIn(2) {
		call[pb.AuthUserDeleteResponse](r, "Auth/UserDelete", &pb.AuthUserDeleteRequest{Name: name})
		return
	}
	request := &pb.AuthUserChangePasswordRequest{Name: name, Password: password}
	if call[pb.AuthUserChangePasswordResponse](r, "Auth/UserChangePassword", request) != nil {
		r.caller = name
		r.get(r.makeRange()) // With the token from before.
		r.logIn(name, password)
	}
}

func (r *run) changeMembership() {
	user, role := r.makeUser(), r.makeRole()
	if r.oneIn(3) || (role == root && user != root && !r.oneIn(4)) {
		call[pb.AuthUserRevokeRoleResponse](r, "Auth/UserRevokeRole", &pb.AuthUserRevokeRoleRequest{Name: user, Role: role})
	} else {
		call[pb.AuthUserGrantRoleResponse](r, "Auth/UserGrantRole", &pb.AuthUserGrantRoleRequest{User: user, Role: role})
	}
}

func (r *run) changeRoles() {
	if r.oneIn(5) {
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
	if r.oneIn(15) {
		permission = nil
	}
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
		call[pb.AuthUserGetResponse](r, "Auth/UserGet", &pb.AuthUserGetRequest{Name: r.makeUser()})
	default:
		r.getRole(r.makeRole())
	}
}
