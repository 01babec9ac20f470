// A second process, for the cases that share things.
#pragma once
#include <sys/socket.h>
#include <sys/wait.h>

#include "harness.h"

// Forks at once, so it comes before the first call of HIP. Each side has the other as its `Partner`.
class Partner {
    int socket;
    pid_t child;

    struct Message : msghdr {
        char byte = 0;
        iovec body{&byte, 1};
        alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
        Message() : msghdr{} { msg_iov = &body, msg_iovlen = 1, msg_control = control, msg_controllen = sizeof control; }
    };

public:
    template <class Part>
    explicit Partner(Part childs_part) {
        int ends[2];
        socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
        child = fork();
        socket = ends[child == 0], close(ends[child != 0]);
        if (child == 0) childs_part(*this), std::exit(0);
    }

    ~Partner() {
        int status;
        waitpid(child, &status, 0);
        EQUAL(status, 0);
    }

    template <class T = char>
    void send(T value = {}) {
        EQUAL(write(socket, &value, sizeof value), sizeof value);
    }

    template <class T = char>
    T receive() {
        T value;
        EQUAL(recv(socket, &value, sizeof value, MSG_WAITALL), sizeof value);
        return value;
    }

    // Lets the other side take its turn, and waits for it to hand back.
    void take_turns() { send(), receive(); }

    void send_descriptor(int descriptor) {
        Message message;
        *CMSG_FIRSTHDR(&message) = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
        std::memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &descriptor, sizeof(int));
        EQUAL(sendmsg(socket, &message, 0), 1);
    }

    int receive_descriptor() {
        Message message;
        EQUAL(recvmsg(socket, &message, 0), 1);
        return *(int*)CMSG_DATA(CMSG_FIRSTHDR(&message));
    }
};
