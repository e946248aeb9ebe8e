# From the repository's root: docker build -f deploy/Dockerfile -t perdure .
FROM python:3.11-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap git ripgrep \
    && rm -rf /var/lib/apt/lists/*

COPY . /tmp/source
RUN pip install --no-cache-dir -c /tmp/source/constraints.txt '/tmp/source[otel,postgres]' \
    && rm -rf /tmp/source

RUN useradd --create-home perdure \
    && install -d -o perdure -m 700 /var/lib/perdure \
    && install -d -o perdure /workspace
USER perdure
ENV PERDURE_HOME=/var/lib/perdure
WORKDIR /workspace

ENTRYPOINT ["perdure"]
CMD ["worker"]
