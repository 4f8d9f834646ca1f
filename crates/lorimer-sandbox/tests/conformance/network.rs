//! The gateway, and nothing else.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::conformance;
use crate::rig::{Rig, output};

conformance!(confined:
    the_gateway_streams_both_ways,
    no_other_listener_is_reached,
    there_is_no_network_without_a_gateway,
);
conformance!(needing node_reaches_the_gateway:
    bubblewrap #[ignore = "needs bubblewrap, npm"],
    landlock #[ignore = "needs npm"],
    oldest_landlock #[ignore = "needs npm"],
);
conformance!(needing java_reaches_the_gateway:
    bubblewrap #[ignore = "needs bubblewrap, Java"],
    landlock #[ignore = "needs Java"],
    oldest_landlock #[ignore = "needs Java"],
);

/// Makes the gateway a server that answers each line at once, in capitals. Returns its port.
async fn shouting_gateway(rig: &mut Rig) -> u16 {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    rig.policy.gateway = Some(address);
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let (reader, mut writer) = stream.into_split();
                let mut lines = BufReader::new(reader).lines();
                while let Ok(Some(line)) = lines.next_line().await {
                    writer.write_all(format!("{}\n", line.to_uppercase()).as_bytes()).await.unwrap();
                }
            });
        }
    });
    address.port()
}

async fn the_gateway_streams_both_ways(mut rig: Rig) {
    let port = shouting_gateway(&mut rig).await;
    // Each line waits for the answer to the last, so any buffering on the way would hang.
    let code = format!(
        "import asyncio
f = socket.create_connection(('127.0.0.1', {port})).makefile('rw')
for word in 'a', 'b':
    print(word, file=f, flush=True); print(f.readline(), end='')
async def talk():
    reader, writer = await asyncio.open_connection('127.0.0.1', {port})
    writer.write(b'x' * 50000 + b'\\n'); writer.write_eof()
    return await reader.read() == b'X' * 50000 + b'\\n'
async def main():
    print(sum(await asyncio.gather(*(talk() for _ in range(20)))))
asyncio.run(main())"
    );
    assert_eq!(output(rig.python(&code).await), "A\nB\n20\n");
}

async fn node_reaches_the_gateway(mut rig: Rig) {
    let port = shouting_gateway(&mut rig).await;
    rig.policy.limits.memory_mb = 256;
    let code = format!("require('net').connect({port}, '127.0.0.1').end('node\\n').pipe(process.stdout)");
    assert_eq!(output(rig.command(&["node", "-e", &code]).await), "NODE\n");
}

async fn java_reaches_the_gateway(mut rig: Rig) {
    let port = shouting_gateway(&mut rig).await;
    rig.policy.limits.memory_mb = 512;
    let code = format!(
        r#"class Main {{ public static void main(String[] a) throws Exception {{
            var socket = new java.net.Socket("127.0.0.1", {port});
            socket.getOutputStream().write("java\n".getBytes());
            System.out.write(socket.getInputStream().readNBytes(5));
        }} }}"#
    );
    rig.write("project/Main.java", &code);
    assert_eq!(output(rig.command(&["java", "-XX:TieredStopAtLevel=1", "Main.java"]).await), "JAVA\n");
}

async fn no_other_listener_is_reached(mut rig: Rig) {
    let port = shouting_gateway(&mut rig).await;
    let other_port = TcpListener::bind("127.0.0.1:0").unwrap();
    let other_host = TcpListener::bind(("127.0.0.2", port)).unwrap();
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let sockets = tempfile::tempdir().unwrap();
    let named = UnixListener::bind(sockets.path().join("stream")).unwrap();
    let datagram = UnixDatagram::bind(sockets.path().join("datagram")).unwrap();
    let name = sockets.path().display().to_string();
    let unnamed = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();

    let (tcp_port, udp_port) = (other_port.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let code = format!(
        "from socket import *
print(works(lambda: socket().connect(('127.0.0.1', {port}))))
for attempt in [
    lambda: socket().connect(('127.0.0.1', {tcp_port})),
    lambda: socket().connect(('127.0.0.2', {port})),
    lambda: socket(AF_INET6).connect(('::ffff:127.0.0.2', {port})),
    lambda: socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.2', {port})),
    lambda: socket(AF_INET, SOCK_STREAM, 262).connect(('127.0.0.2', {port})),
    lambda: socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port})),
    lambda: socket(AF_UNIX).connect('{name}/stream'),
    lambda: socket(AF_UNIX).connect('\\0{name}'),
    lambda: socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b'x', '{name}/datagram'),
]: works(attempt)
print(works(lambda: socket(AF_INET, SOCK_RAW, IPPROTO_ICMP)))"
    );
    assert_eq!(output(rig.python(&code).await), "True\nFalse\n");

    let arrivals = [
        other_port.set_nonblocking(true).and_then(|()| other_port.accept().map(drop)),
        other_host.set_nonblocking(true).and_then(|()| other_host.accept().map(drop)),
        udp.set_nonblocking(true).and_then(|()| udp.recv(&mut [0]).map(drop)),
        named.set_nonblocking(true).and_then(|()| named.accept().map(drop)),
        unnamed.set_nonblocking(true).and_then(|()| unnamed.accept().map(drop)),
        datagram.set_nonblocking(true).and_then(|()| datagram.recv(&mut [0]).map(drop)),
    ];
    assert_eq!(
        arrivals.map(|arrival| arrival.map_err(|error| error.kind())),
        [Err(ErrorKind::WouldBlock); 6]
    );
}

async fn there_is_no_network_without_a_gateway(mut rig: Rig) {
    let port = shouting_gateway(&mut rig).await;
    rig.policy.gateway = None;
    let code = format!("print(works(lambda: socket.create_connection(('127.0.0.1', {port}))))");
    assert_eq!(output(rig.python(&code).await), "False\n");
}
